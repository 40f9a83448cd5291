#include "runner/graph_run.h"

#include "core/text.h"
#include "formats/cases/support_file.h"
#include "reports/console.h"
#include "runner/run.h"
#include "runner/survey.h"
#include "runner/workers.h"

namespace opgate {
namespace {

constexpr int64_t kMostSteps = 100'000;
// A run holds each tensor as it is, in float64, and twice on the target.
constexpr int64_t kCopiesOfAGraph = 8;

void refuse_flags_of_cases(const Flags& flags) {
  const std::set<std::string_view> taken{"graph",
                                         "under-test",
                                         "steps",
                                         "max-drift",
                                         "mode",
                                         "lib",
                                         "supports",
                                         "targets",
                                         "require-targets",
                                         "seed",
                                         "input-dist",
                                         "index-fill",
                                         "compute-dtype",
                                         "dl",
                                         "validate",
                                         "output",
                                         "append",
                                         "junit",
                                         "json",
                                         "html",
                                         "baseline",
                                         "print",
                                         "po",
                                         "timings",
                                         "devices",
                                         "dev",
                                         "device-blacklist",
                                         "proc-timeout",
                                         "memory",
                                         "no-memory-check",
                                         "limit",
                                         "fail-fast",
                                         "eager",
                                         "const",
                                         "dynamic",
                                         "python",
                                         "torch-device",
                                         "compile-backend",
                                         "fullgraph",
                                         "import",
                                         "load-library",
                                         "provider"};
  for (const std::string& name : flags.typed()) {
    if (!taken.contains(name))
      throw UsageError("--graph runs no case file, so it takes no --{}", name);
  }
}

}  // namespace

void choose_graph(const Flags& flags, Options& options) {
  for (const char* flag : {"steps", "max-drift", "mode", "under-test"}) {
    if (flags.has(flag) && !flags.has("graph")) throw UsageError("--{} needs --graph", flag);
  }
  if (!flags.has("graph")) return;
  refuse_flags_of_cases(flags);
  const char* switches = std::getenv("OPGATE_FLAGS");
  options.graph = {.file = std::filesystem::absolute(options.input).lexically_normal(),
                   .steps = flags.number<int64_t>("steps", 1, kMostSteps),
                   .max_drift = flags.has("max-drift") ? flags.number("max-drift", 0.0, 1e6) : -1,
                   .mode = flags.text("mode"),
                   .flags = switches != nullptr ? switches : "",
                   .supports = options.supports.value_or(""),
                   .under_test = split_list(flags.optional("under-test").value_or(""))};
  if (flags.has("under-test") && options.graph.under_test.empty())
    throw UsageError("--under-test names no operator");
  options.runs_in_python = options.cases.api == Api::torch;
  options.reports.is_always_made = true;
  options.reports.shows_graph_timings =
      std::exchange(options.timings, false) && !options.reports.graph_timings;
}

int run_graph_file(const Program& program, Options& options) {
  options.graph.is_foreign = tests_foreign_library(program, options);
  if (!options.graph.is_foreign && !options.graph.under_test.empty())
    throw UsageError("--under-test needs a --lib or --provider that is not opgate's own");
  const graph::GraphFacts facts = graph::check_graph(options.graph, program.operators);
  if (facts.bytes > options.cases.byte_limit)
    throw UsageError("{}: its tensors take {:.4g} GiB, which is over --limit", options.graph.file,
                     static_cast<double>(facts.bytes) * 0x1p-30);
  const SupportFile support(options.supports, program.operators, options.graph.is_foreign);
  Workers workers(program, options);
  if (options.validate) {
    if (!options.targets.names.empty()) choose_targets({}, program, options, workers);
    fmt::print("the graph {} is valid\n", printable(facts.name));
    return 0;
  }

  const CaseFile file{.rows = {{.line = 1,
                                .cells = {{"testcase_name", facts.name}, {"api_name", "graph"}},
                                .file = options.input}}};
  Selection selection;
  for (const Provider& provider :
       options.user.providers.empty() ? std::vector<Provider>(1) : options.user.providers)
    selection.cases.push_back({.row = file.rows.data(),
                               .provider = provider,
                               .position = selection.cases.size(),
                               .bytes = kCopiesOfAGraph * facts.bytes});
  spread_over_targets(selection, choose_targets(file, program, options, workers), options);
  options.targets.are_several = selection.targets.size() > 1;
  Session session(program.operators, {.cases = options.cases});
  return run_cases(program, selection, session, options, workers, {});
}

}  // namespace opgate
