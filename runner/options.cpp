#include "runner/options.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "core/errors.h"
#include "core/parallel.h"
#include "core/text.h"
#include "core/version.h"
#include "formats/cases/case_cells.h"
#include "formats/cases/dtype_names.h"
#include "paths/python/interpreter.h"
#include "reports/console.h"
#include "runner/bench_options.h"
#include "runner/file_options.h"
#include "runner/graph_run.h"
#include "runner/user_options.h"

namespace opgate {
namespace {

constexpr int kMostDevices = 256;

constexpr const char* kExamples = R"(
Examples:
  {0} -i cases.csv                      run every case; write cases_result.csv
  {0} -i cases.csv --ti 0,5-9 --seed 7  run some rows on other data
  {0} -i cases.csv --lib my.so --probe  test your library, on variants of each case too
  {0} -i cases.csv --plugin specs/      take goldens and hooks from Python specs
  {0} -i cases.csv -t big --shrink      reduce a failing case to a smallest one
  {0} -i cases.csv --validate           check the file and run nothing
  {0} -i cases.csv --bench              time the cases that pass
  {0} --graph graph.json --steps 512    validate a chain of operators
  {0} -i cases.csv --junit gate.xml --html gate.html
  {0} -i cases.csv --no-prof --dump in,golden --manual-data-dirs data
  {0} -i cases.csv --run 1 --warmup false --fail-fast
)";

constexpr const char* kEpilogue = R"(
A boolean is off for false, 0, no or off. Exit status: 0 if every case passed or was skipped;
1 if any did not; 2 for bad usage, an unreadable file, or when no case was judged.
)";

void print_help(Api api, const std::string& program) {
  fmt::print(
      "Usage: {} -i CASES.csv [flags]\n\nJudges each case on the {} against a float64 golden.\n{}",
      program, api == Api::aclnn ? "two-phase C API" : "LibTorch path",
      describe_flags(runner_flags(api)));
  fmt::print(fmt::runtime(kExamples), program);
  if (api == Api::torch)
    fmt::print("  {} -i cases.csv -c -d                eager, and both kinds of compiled graph\n",
               program);
  fmt::print("{}", kEpilogue);
}

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

TargetChoice choose_target_names(const Flags& flags) {
  TargetChoice choice{.origin = flags.has("targets") ? "--targets" : "OPGATE_TEST_TARGETS",
                      .is_torch_device = flags.has("torch-device"),
                      .required = flags.is_on("require-targets"),
                      .list = flags.is_on("list-targets")};
  for (const char* flag : {"devices", "dev", "device-blacklist"}) {
    if (flags.has(flag)) choice.device_flag = flag;
  }
  if (choice.is_torch_device) return choice;
  const auto list =
      flags.has("targets") ? flags.optional("targets") : environment("OPGATE_TEST_TARGETS");
  choice.names = split_list(list.value_or(""), ",;");
  if (list && choice.names.empty())
    throw UsageError("{} is '{}'; it must name a target", choice.origin, *list);
  if (choice.required && !list && !flags.has("rerun-failed"))
    throw UsageError("--require-targets needs --targets or OPGATE_TEST_TARGETS to name them");
  return choice;
}

// A folder stands for its shared libraries, in the order of their names.
std::vector<std::string> choose_libraries(const Flags& flags, Api api) {
  namespace fs = std::filesystem;
  const char* origin = flags.has("lib") ? "--lib" : "OPGATE_LIBRARY_PATH";
  if (!flags.has("lib") && !environment(origin) && api == Api::aclnn) origin = "TTK_OP_API_SO_PATH";
  std::vector<std::string> files;
  for (const std::string& name : flags.has("lib")
                                     ? flags.repeated("lib")
                                     : split_list(environment(origin).value_or(""), ":")) {
    std::error_code error;
    std::set<std::string> found;
    if (fs::is_regular_file(name, error)) found.insert(fs::absolute(name).lexically_normal());
    for (const auto& entry : fs::directory_iterator(name, error)) {
      if (entry.path().extension() == ".so") found.insert(fs::absolute(entry).lexically_normal());
    }
    if (found.empty())
      throw UsageError("{} names '{}'; that must be a shared library, or a folder that has one",
                       origin, name);
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

ProbeKinds choose_probes(const Flags& flags) {
  using enum ProbeKind;
  const std::map<std::string, ProbeKinds> known{
      {"standard", {standard}},           {"huge", {huge}},     {"invalid", {invalid}},
      {"all", {standard, huge, invalid}}, {"true", {standard}}, {"false", {}}};
  ProbeKinds kinds;
  for (const std::string& name : split_list(flags.optional("probe").value_or(""))) {
    if (!known.contains(name))
      throw UsageError("--probe holds '{}'; it must be standard, huge, invalid or all", name);
    kinds.insert(known.at(name).begin(), known.at(name).end());
  }
  if (flags.has("probe") && split_list(flags.text("probe")).empty())
    throw UsageError("--probe is empty; it must be standard, huge, invalid or all");
  return kinds;
}

std::vector<Leg> choose_legs(const Flags& flags, Api api) {
  if (api == Api::aclnn) return {Leg::aclnn};
  std::vector<Leg> legs;
  if (flags.is_on("eager")) legs.push_back(Leg::eager);
  if (flags.is_on("const")) legs.push_back(Leg::compiled_static);
  if (flags.is_on("dynamic")) legs.push_back(Leg::compiled_dynamic);
  if (legs.empty()) throw UsageError("--eager is off, so -c or -d is needed");
  return legs;
}

// Values of TTK's that opgate has no use for.
void refuse_ttk_values(const Flags& flags) {
  struct Refusal {
    const char *flag, *value, *why;
  };
  for (const auto& [flag, value, why] :
       {Refusal{"compare", "quant", "it belongs to a plugin's tolerance"},
        {"golden-mode", "xpu", "it needs TTK's remote third-party server"},
        {"golden-mode", "npu", "it needs Ascend hardware"},
        {"backend", "npusim", "it needs Ascend's simulator"}}) {
    if (flags.has(flag) && lower_case(flags.text(flag)) == value)
      throw UsageError("--{} {} is not supported: {}", flag, flags.text(flag), why);
  }
  if (flags.has("backend")) flags.choice("backend", std::array{"npu", "cpu"});
}

void refuse_combinations(const Flags& flags) {
  const auto is_set = [&](const char* name) { return flags.has(name) && flags.is_on(name); };
  const auto exclude = [&](const char* flag, std::initializer_list<const char*> others) {
    for (const char* other : others) {
      if (is_set(flag) && is_set(other))
        throw UsageError("--{} and --{} do not go together", flag, other);
    }
  };
  exclude("append", {"output", "resume", "validate", "shard"});
  exclude("rerun-failed", {"testcase"});
  exclude("memory", {"no-memory-check"});
  exclude("targets", {"torch-device"});
  exclude("require-targets", {"torch-device"});
  // A report would show a pass where nothing was judged.
  exclude("validate", {"junit", "json", "html", "baseline", "no-prof", "shard"});
  exclude("list", {"junit", "json", "html", "baseline", "no-prof", "shard", "validate", "probe"});
  for (const char* flag : {"list-targets", "list-ops", "coverage"})
    exclude(flag, {"junit", "json", "html", "baseline", "no-prof", "shard", "validate", "list"});
  exclude("bench",
          {"validate", "list", "list-targets", "list-ops", "coverage", "no-prof", "shrink"});
  exclude("no-prof", {"junit", "json", "html", "baseline", "probe", "shrink"});

  const std::set<std::string_view> for_merging{"merge",     "output", "junit",
                                               "json",      "html",   "baseline",
                                               "bench-csv", "beside", "max-slowdown"};
  for (const std::string& name : flags.typed()) {
    if (flags.has("merge") && !for_merging.contains(name))
      throw UsageError("--merge runs nothing, so it takes no --{}", name);
  }
}

CaseSettings choose_case_settings(const Flags& flags, Api api) {
  const auto compute = find_compute_type(flags.text("compute-dtype"));
  if (!compute && flags.has("compute-dtype"))
    throw UsageError("--compute-dtype is '{}'; it must be {}", flags.text("compute-dtype"),
                     kComputeDtypes);
  const auto accumulate = find_accumulator(flags.text("accumulate"));
  if (!accumulate)
    throw UsageError("--accumulate is '{}'; it must be {}", flags.text("accumulate"),
                     kAccumulators);
  return {.api = api,
          .seed = flags.number<uint64_t>("seed", 0, UINT64_MAX),
          .index_fill = static_cast<IndexFill>(
              flags.choice("index-fill", std::array{"scrambled", "sequential"})),
          .distribution = static_cast<Distribution>(
              flags.choice("input-dist", std::array{"uniform", "normal", "uneven"})),
          .standard = static_cast<Standard>(
              flags.choice("compare", std::span(kStandardNames).first(kStandardNames.size() - 1))),
          .golden_mode = static_cast<GoldenMode>(
              flags.choice("golden-mode", std::array{"Enable", "Disable", "Promote"})),
          .compute = compute.value_or(ComputeType()),
          .accumulate = *accumulate,
          .memory_checks = flags.choice("checks", std::array{"all", "none"}) == 0,
          .byte_limit = static_cast<int64_t>(flags.number("limit", 0.0, 1e6) * 0x1p30),
          .distribution_given = flags.has("input-dist"),
          .standard_given = flags.has("compare"),
          .plugin_only = flags.is_on("plugin-only")};
}

Filters choose_filters(const Flags& flags) {
  Filters filters{.names = flags.optional("testcase"),
                  .indexes = flags.optional("ti"),
                  .operators = flags.optional("op"),
                  .excluded_operators = flags.optional("no-op"),
                  .priorities = flags.optional("priority"),
                  .earlier_results = flags.optional("rerun-failed")};
  if (flags.has("markers")) filters.markers.emplace(flags.text("markers"));
  if (flags.has("tc")) filters.sample = flags.number<std::size_t>("tc", 1, INT32_MAX);
  return filters;
}

std::optional<Shard> choose_shard(const Flags& flags) {
  if (!flags.has("shard")) return {};
  const std::string& text = flags.text("shard");
  const std::size_t slash = text.find('/');
  if (slash == std::string::npos)
    throw UsageError("--shard is '{}'; it must be I/N, as in 1/4", text);
  const auto count =
      parse_number<std::size_t>("the N of --shard I/N", text.substr(slash + 1), 1, 100'000);
  return Shard{parse_number<std::size_t>("the I of --shard I/N", text.substr(0, slash), 1, count),
               count};
}

// Each item is an id or a range. One that starts with ^ is taken out.
void read_device_list(const Flags& flags, const char* flag, std::set<int>& chosen,
                      std::set<int>& excluded) {
  const std::string what = fmt::format("a device of --{}", flag);
  for (const std::string& item : split_list(flags.optional(flag).value_or(""))) {
    const std::string range = item.substr(item.starts_with('^') ? 1 : 0);
    const int first = parse_number(what, range.substr(0, range.find('-')), 0, kMostDevices - 1);
    const int last = parse_number(what, range.substr(range.find('-') + 1), first, kMostDevices - 1);
    for (int id = first; id <= last; ++id) (item.starts_with('^') ? excluded : chosen).insert(id);
  }
}

std::vector<int> choose_devices(const Flags& flags) {
  std::set<int> chosen;
  std::set<int> excluded;
  read_device_list(flags, "devices", chosen, excluded);
  read_device_list(flags, "device-blacklist", excluded, excluded);
  std::size_t most = chosen.empty() ? 1 : kMostDevices;
  if (flags.has("dev")) most = flags.number<std::size_t>("dev", 1, kMostDevices);
  std::vector<int> devices;
  for (int id = 0; id < kMostDevices && devices.size() < most; ++id) {
    if ((chosen.empty() || chosen.contains(id)) && !excluded.contains(id)) devices.push_back(id);
  }
  if (devices.empty()) throw UsageError("--devices and --device-blacklist leave no device");
  return devices;
}

void choose_workers(const Flags& flags, Options& options) {
  PoolSettings& pool = options.pool;
  pool = {.devices = choose_devices(flags),
          .timeout_seconds = flags.number("proc-timeout", 0.0, 1e9),
          .reuses_workers = !flags.is_on("proc-no-reuse")};
  pool.lanes = flags.number("pc", 1, 256);
  const auto budget = environment("OPGATE_NUM_THREADS");
  options.run.threads =
      std::max(1, (budget ? parse_number("OPGATE_NUM_THREADS", *budget, 1, 1024) : usable_cores()) /
                      pool.lanes);
  if (flags.has("memory"))
    options.memory_bytes = static_cast<int64_t>(flags.number("memory", 0.0, 1e6) * 0x1p30);
  if (flags.is_on("no-memory-check")) options.memory_bytes = INT64_MAX / 2;
}

std::vector<std::string> deciding_flags(const Flags& flags, const Options& options) {
  std::vector<std::string> words;
  for (const char* name : {"sheet",
                           "seed",
                           "compare",
                           "golden-mode",
                           "compute-dtype",
                           "accumulate",
                           "index-fill",
                           "input-dist",
                           "run",
                           "warmup",
                           "checks",
                           "dl",
                           "ignore-soc-series",
                           "devices",
                           "device-blacklist",
                           "proc-timeout",
                           "limit",
                           "eager",
                           "const",
                           "dynamic",
                           "python",
                           "torch-device",
                           "compile-backend",
                           "fullgraph",
                           "plugin-only",
                           "bench",
                           "bench-mode",
                           "bench-cache",
                           "steps",
                           "max-drift",
                           "mode",
                           "under-test"}) {
    if (flags.has(name)) words.push_back(fmt::format("--{}={}", name, flags.text(name)));
  }
  for (const std::string& file : options.libraries) words.push_back("--lib=" + file);
  if (options.supports)
    words.push_back("--supports=" +
                    std::filesystem::absolute(*options.supports).lexically_normal().string());
  return words;
}

}  // namespace

std::vector<std::string> leg_names(const Options& options) {
  std::vector<std::string> names(options.legs.size());
  std::ranges::transform(options.legs, names.begin(), [](Leg leg) { return name_of(leg); });
  return names;
}

void Caller::warn(std::string_view text) const {
  if (result != nullptr) {
    result->warnings.emplace_back(text);
  } else {
    opgate::warn(text);
  }
}

std::optional<Options> parse_options(Api api, const std::string& program,
                                     const std::vector<std::string>& arguments) {
  const Flags flags(runner_flags(api), arguments);
  if (flags.has("help")) {
    print_help(api, program);
    return {};
  }
  if (flags.has("version")) {
    fmt::print("{} (opgate) {}\n", program, kVersion);
    return {};
  }
  refuse_combinations(flags);
  refuse_ttk_values(flags);

  const int deterministic_level = flags.number("dl", 0, 3);
  Options options{.filters = choose_filters(flags),
                  .shard = choose_shard(flags),
                  .ignore_soc_series = flags.is_on("ignore-soc-series"),
                  .targets = choose_target_names(flags),
                  .libraries = choose_libraries(flags, api),
                  .supports = flags.optional("supports"),
                  .probes = choose_probes(flags),
                  .cases = choose_case_settings(flags, api),
                  .seed_given = flags.has("seed"),
                  .run = {.repetitions = flags.number("run", 1, 1'000'000),
                          .warm_up = flags.is_on("warmup"),
                          .deterministic = deterministic_level > 0},
                  .legs = choose_legs(flags, api),
                  .python = flags.optional("python").value_or(default_python()),
                  .resume = flags.is_on("resume"),
                  .shrink = flags.is_on("shrink"),
                  .validate = flags.is_on("validate"),
                  .list = flags.is_on("list"),
                  .list_operators = flags.is_on("list-ops"),
                  .coverage = flags.is_on("coverage"),
                  .fail_fast = flags.is_on("fail-fast"),
                  .timings = flags.is_on("timings"),
                  .show_progress = flags.is_on("print"),
                  .warnings = flags.warnings()};
  options.run.checks = options.cases.memory_checks;
  if (deterministic_level > 1)
    options.warnings.push_back(fmt::format(
        "--dl {} acts as --dl 1: no device is set, and slices are not compared across cases",
        deterministic_level));
  options.skipped_probes = split_list(flags.optional("skip-probes").value_or(""));
  options.deciding_flags = deciding_flags(flags, options);
  choose_user_settings(flags, options);
  choose_workers(flags, options);
  if (options.targets.list || options.list_operators) return options;
  choose_files(flags, typed_words(runner_flags(api), arguments), options);
  choose_bench(flags, options);
  choose_data(flags, options);
  choose_graph(flags, options);
  return options;
}

}  // namespace opgate
