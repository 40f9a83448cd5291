#include "graph/validation.h"

#include <fmt/ranges.h>
#include <malloc.h>
#include <sys/resource.h>
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ranges>

#include "core/errors.h"
#include "core/stopwatch.h"
#include "engine/cases/support.h"
#include "engine/run/judge.h"
#include "engine/run/sampling.h"
#include "formats/cases/support_file.h"
#include "formats/files/file.h"
#include "graph/drift.h"
#include "graph/file.h"
#include "graph/interpreter.h"
#include "graph/passes.h"
#include "paths/python/python_path.h"

namespace opgate::graph {
namespace {

// What a call may leave unwritten would pass its poison on, and the next call would get the blame.
SourcePtr without_poison(const Actual& actual) {
  const DType dtype = actual.data->dtype();
  const int64_t count = element_count(actual.shape);
  std::vector<std::byte> bytes = actual.data->read_bytes({0, count});
  for (int64_t i = 0; is_float(dtype) && !is_complex(dtype) && i < count; ++i) {
    if (is_poison(dtype, bytes.data(), i)) store_element(dtype, bytes.data(), i, 0);
  }
  return make_repeating_source(dtype, std::move(bytes));
}

Graph load_for(const GraphSettings& settings, const Registry& registry) {
  Graph graph = load(settings.file, registry);
  const std::vector<std::string>& named = settings.under_test;
  std::set<std::string> called;
  for (Node& node : graph.nodes) {
    if (node.spec == nullptr) continue;
    called.insert(node.spec->name);
    node.runs_our_kernel = !named.empty() && std::ranges::count(named, node.spec->name) == 0;
  }
  for (const std::string& name : named) {
    if (!called.contains(name))
      throw UsageError("--under-test holds '{}'; the graph calls {}", name,
                       fmt::join(called, ", "));
  }
  return graph;
}

// Three runs go side by side: a checked one, whose calls are judged one by one; the goldens,
// running free; and the optimised plan.
class Validation {
 public:
  Validation(const GraphJob& settings, const Registry& registry, Path& path, Python* python)
      : registry_(registry),
        settings_(settings),
        path_(path),
        python_(python),
        switches_(Switches::of(settings.graph.mode, settings.graph.flags)),
        support_(settings.graph.supports.empty()
                     ? std::nullopt
                     : std::optional<std::filesystem::path>(settings.graph.supports),
                 registry, settings.graph.is_foreign),
        our_support_({}, registry, /*foreign=*/false),
        graph_(load_for(settings.graph, registry)),
        build_seconds_(watch_.lap()),
        plan_(graph_),
        feeder_(graph_, settings.cases),
        checked_(graph_, plan_, settings.cases, /*is_wide=*/false),
        golden_(graph_, plan_, settings.cases, /*is_wide=*/true) {}

  LegResult run() {
    try {
      while (step_ < settings_.graph.steps && run_step()) {
      }
    } catch (const InvalidCase& error) {
      note({.outcome = Outcome::invalid, .word = error.word(), .reason = error.what()});
    } catch (const std::exception& error) {
      note({.outcome = Outcome::error,
            .word = "EXECUTE_FAILED",
            .reason = error.what(),
            .tainted = true});
    }
    result_.implementation = fmt::format("{}", fmt::join(implementations_, "; "));
    result_.graph = report();
    return result_;
  }

 private:
  bool run_step() {
    ++step_;
    enter("");
    const StepData data = feeder_.data_for(step_);
    if (!checked_.step(data,
                       [&](const Node& node, BoundCase& bound) { return judge_call(node, bound); }))
      return false;
    enter("in the goldens");
    golden_.step(data, golden_results);
    result_.times.judge += watch_.lap();
    measure_drift();
    if (!fails_run(result_.outcome)) run_optimised(data);
    return !switches_.stop || !fails_run(result_.outcome);
  }

  // Says where the run is, for a failure and for the runner if the process dies.
  void enter(const std::string& part) {
    place_ = fmt::format("step {}{}{}", step_, part.empty() ? "" : ", ", part);
    if (settings_.run.note_place) settings_.run.note_place(place_);
  }

  // The first failure stays, and so does the first skip until one comes.
  void note(LegResult found) {
    result_.tainted = result_.tainted || found.tainted;
    if (found.outcome == Outcome::pass || fails_run(result_.outcome) ||
        found.outcome == result_.outcome)
      return;
    result_.outcome = found.outcome;
    result_.word = found.word.empty() ? "FAIL" : found.word;
    result_.reason = fmt::format("{}: {}", place_, found.reason);
    result_.outputs = std::move(found.outputs);
  }

  const OperatorSupport& support_of(const Node& node) const {
    return (node.runs_our_kernel ? our_support_ : support_).of(*node.spec);
  }

  static std::string title_of(const Node& node) {
    return fmt::format("node {} ({})", node.name,
                       node.spec != nullptr
                           ? node.spec->name
                           : kNodeKindNames.at(static_cast<std::size_t>(node.kind)));
  }

  std::optional<std::vector<SourcePtr>> judge_call(const Node& node, BoundCase& bound) {
    enter(title_of(node));
    if (!node.runs_our_kernel) bound.call.provider = settings_.provider;
    if (node.spec->finish_inputs) node.spec->finish_inputs(bound.call);
    if (const auto reason = why_unsupported(bound, support_of(node))) {
      note({.outcome = Outcome::skip, .word = "UNSUPPORTED", .reason = *reason});
      return {};
    }
    // A compiler may rewrite another's arithmetic, but compiling each call takes seconds.
    const bool compiles =
        settings_.compiles && settings_.graph.is_foreign && step_ == 1 && !node.runs_our_kernel;
    if (compiles && !compiled_path_)
      compiled_path_ = make_python_path(python_->launcher(true), settings_.path);
    Path& path = compiles ? *compiled_path_ : path_;
    RunSettings once = settings_.run;
    once.repetitions = 1;
    once.warm_up = false;
    std::vector<SourcePtr> results;
    LegResult found = run_case(bound, path, once, [&](const BoundCase& each, bool /*has_failed*/) {
      if (!results.empty()) return;
      for (const Actual& actual : results_on(path, each.call)) {
        const bool is_new = each.call[each.call.outputs.at(results.size())].role == Role::output;
        results.push_back(is_new ? without_poison(actual)
                                 : make_stored_source(*actual.data, element_count(actual.shape)));
      }
    });
    implementations_.insert(found.implementation);
    result_.unchecked.merge(found.unchecked);
    result_.times.run += watch_.lap();
    const bool can_go_on = !found.tainted && !results.empty() &&
                           std::ranges::count(found.outputs, "type", &Comparison::check) == 0;
    note(std::move(found));
    return can_go_on && (!switches_.stop || !fails_run(result_.outcome)) ? std::optional(results)
                                                                         : std::nullopt;
  }

  double drift_at(ValueId value) {
    const SourcePtr golden = golden_.read(value);
    const Distance drift = distance_of(checked_.read(value), golden, golden, graph_.values[value]);
    if (drift.has_gaps)
      result_.warnings.insert(
          "some values are NaN in the golden, or left open by a contract; they count toward no "
          "drift");
    return drift.relative;
  }

  void measure_drift() {
    std::pair<double, std::string> worst;
    for (const auto& [name, value] : graph_.observables())
      worst = std::max(worst, {drift_at(value), name});
    drifts_.push_back(worst.first);
    const double limit = settings_.graph.max_drift;
    if (limit < 0 || worst.first <= limit || fails_run(result_.outcome)) return;
    const auto first = std::ranges::find_if(plan_.tasks, [&](const Task& task) {
      return std::ranges::any_of(task.node->results,
                                 [&](ValueId value) { return drift_at(value) > limit; });
    });
    enter(first != plan_.tasks.end() ? title_of(*first->node) : "");
    note({.outcome = Outcome::fail,
          .reason = fmt::format(
              "{} has drifted by {:.3g} from the free-running golden; --max-drift is {:g}",
              worst.second, worst.first, limit)});
  }

  // It starts after the first checked step, so that a fault of one operator is named as that.
  void start_engine() {
    const bool is_c = settings_.cases.api == Api::aclnn;
    const std::string& provider = settings_.provider;
    const EngineFactory plain =
        is_c ? c_engines(settings_.path) : torch_engines(*python_, provider, false);
    const auto takes_strides = [&](const Node& node) {
      const OperatorSupport& own = support_of(node);
      return own.strides.empty() &&
             (own.extensions.contains("strides") ||
              std::ranges::count(node.spec->extensions, "strides", &Extension::name) == 0);
    };
    Graph optimised = graph_;
    pass_times_ = optimise(optimised, {switches_, &registry_, plain, takes_strides});
    const Stopwatch watch;
    engine_ = (settings_.compiles ? torch_engines(*python_, provider, true) : plain)(optimised,
                                                                                     switches_);
    plan_seconds_ = watch.seconds();
  }

  void run_optimised(const StepData& data) {
    enter("in the optimised run");
    if (!engine_) start_engine();
    for (const auto& [value, source] : data) engine_->write(value, *source);
    const Stopwatch watch;
    engine_->step();
    step_seconds_.push_back(watch.seconds());
    for (const auto& [name, value] : graph_.observables()) {
      const Interval all{0, element_count(graph_.values[value].shape)};
      const SourcePtr found = engine_->read(value);
      if (found->read_bytes(all) != checked_.read(value)->read_bytes(all))
        judge_difference(name, value, found);
    }
    result_.times.run += watch_.lap();
  }

  void judge_difference(const std::string& name, ValueId value, const SourcePtr& found) {
    const SourcePtr golden = golden_.read(value);
    const double drift = distance_of(found, golden, golden, graph_.values[value]).relative;
    const double between =
        distance_of(found, checked_.read(value), golden, graph_.values[value]).relative;
    drifts_.back() = std::max(drifts_.back(), drift);
    const double limit = settings_.graph.max_drift;
    if (settings_.graph.is_foreign && between == 0) return;
    const bool may_differ =
        settings_.graph.is_foreign && !settings_.run.deterministic && (limit < 0 || drift <= limit);
    const Agreement agreement =
        may_differ ? agreement_of(between, drift_at(value)) : Agreement::apart;
    if (agreement == Agreement::close) {
      result_.warnings.insert(
          "the optimised run gave other bits than the checked one, and was judged by its distance "
          "from that");
      return;
    }
    const auto last_writer =
        std::ranges::find_if(plan_.tasks | std::views::reverse, [&](const Task& task) {
          return std::ranges::any_of(task.node->results, [&](ValueId result) {
            return plan_.places[result].buffer == plan_.places[value].buffer;
          });
        }).base();
    const std::string writer =
        last_writer != plan_.tasks.begin()
            ? fmt::format(", from {},", title_of(*std::prev(last_writer)->node))
            : "";
    const bool fails = agreement == Agreement::apart;
    note({.outcome = fails ? Outcome::fail : Outcome::skip,
          .word = fails ? "" : "UNSUPPORTED",
          .reason = fmt::format("{}{} differs from the checked run's by {:.3g}, and has drifted by "
                                "{:.3g} where that has by {:.3g}; {}",
                                name, writer, between, drift, drift_at(value),
                                fails ? "OPGATE_FLAGS can turn single passes off"
                                      : "after so much drift, that is undecidable")});
  }

  std::string report() const {
    nlohmann::json drifts = nlohmann::json::array();
    for (const double drift : drifts_)
      drifts.push_back(std::isfinite(drift)
                           ? nlohmann::json(std::stod(fmt::format("{:.3g}", drift)))
                           : nlohmann::json("inf"));
    nlohmann::json timings{{"build_seconds", build_seconds_}, {"plan_seconds", plan_seconds_}};
    for (const auto& [pass, seconds] : pass_times_) timings["pass_" + pass + "_seconds"] = seconds;
    const Footprint footprint = engine_ ? engine_->footprint() : Footprint();
    if (!step_seconds_.empty())
      timings.update({{"first_step_seconds", step_seconds_.front()},
                      {"step_seconds", Quartiles::of(step_seconds_).median}});
    if (footprint.peak_bytes > 0)
      timings.update({{"peak_bytes", footprint.peak_bytes},
                      {"arena_bytes", footprint.arena_bytes},
                      {"unshared_bytes", footprint.unshared_bytes}});
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    timings["process_peak_bytes"] = usage.ru_maxrss * 1024;
    const double limit = settings_.graph.max_drift;
    return nlohmann::json{{"mode", settings_.graph.mode},
                          {"manner", footprint.manner},
                          {"drift", drifts},
                          {"max_drift", limit < 0 ? nlohmann::json() : nlohmann::json(limit)},
                          {"timings", timings}}
        .dump();
  }

  const Registry& registry_;
  const GraphJob& settings_;
  Path& path_;
  Python* python_;
  std::unique_ptr<Path> compiled_path_;
  Switches switches_;
  SupportFile support_, our_support_;
  Stopwatch watch_;
  Graph graph_;
  double build_seconds_;
  Plan plan_;
  Feeder feeder_;
  Interpreter checked_, golden_;
  std::unique_ptr<Engine> engine_;

  int64_t step_ = 0;
  std::string place_;
  LegResult result_{.outcome = Outcome::pass, .word = "PASS"};
  std::set<std::string> implementations_;
  std::vector<double> drifts_, step_seconds_;
  PassTimes pass_times_;
  double plan_seconds_ = 0;
};

// Each step copies the same tensors, and fresh pages would cost more than the copies.
void keep_freed_memory() {
  constexpr int kLargestKept = 32 << 20;  // the most that glibc takes
  mallopt(M_MMAP_THRESHOLD, kLargestKept);
  mallopt(M_TRIM_THRESHOLD, 16 * kLargestKept);
}

}  // namespace

GraphFacts check_graph(const GraphSettings& settings, const Registry& registry) {
  if (const std::string folder = Switches::of(settings.mode, settings.flags).dump; !folder.empty())
    make_folder(folder);
  const Graph graph = load_for(settings, registry);
  if (std::ranges::count(graph.nodes, NodeKind::call, &Node::kind) == 0)
    throw UsageError("{}: the graph calls no operator, so there is nothing to judge",
                     settings.file);
  Plan plan(graph);
  plan.lay_out(/*shares=*/false);
  return {graph.name, plan.lasting_bytes + plan.unshared_bytes};
}

LegResult run_graph(const GraphJob& job, const Registry& registry, Path& path, Python* python) try {
  keep_freed_memory();
  auto validation = std::make_unique<Validation>(job, registry, path, python);
  LegResult result = validation->run();
  // Work may still be queued on its memory, and the worker is about to end.
  if (result.tainted) std::ignore = validation.release();
  return result;
} catch (const std::exception& error) {
  return {.outcome = Outcome::error, .word = "FAILURE", .reason = error.what(), .tainted = true};
}

}  // namespace opgate::graph
