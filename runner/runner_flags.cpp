// The flags of both runners. docs/runners.md and docs/coming-from-ttk.md list them too.
#include "runner/flags.h"

namespace opgate {
namespace {

using enum Flag::Takes;
using enum Flag::Use;

constexpr const char* kAscendOnly = "it controls Ascend hardware, its compiler or its simulator";
constexpr const char* kRemoteOnly = "it needs TTK's remote third-party server";

FlagGroup choosing_flags() {
  return {
      "Cases",
      {
          {"input,i", value, "FILE", nullptr, "the case file: CSV, .xlsx, or a .zip of CSV files"},
          {"sheet", value, "NAME", nullptr, "the sheet of a workbook (default: the first)"},
          {"testcase,t", value, "NAMES", nullptr, "run these cases, in this order"},
          {"ti,testcase-index", value, "ROWS", nullptr,
           "run these data rows, from 0, as in 0,2,5-9"},
          {"tc,testcase-count", value, "N", nullptr, "run a sample of N cases, drawn by --seed"},
          {"op,operator", value, "NAMES", nullptr, "run the cases with these api_name values"},
          {"no-op,exclude-operator", value, "NAMES", nullptr, "leave those out"},
          {"priority", value, "LIST", nullptr,
           "run the cases with these priorities, as in 0,2-3,5-"},
          {"markers,m", value, "EXPR", nullptr,
           "run the rows whose markers fit, as in 'gpu and not slow'"},
          {"ignore-soc-series", boolean, "B", "false", "run a case whatever its soc_series says"},
          {"rerun-failed", value, "FILE", nullptr, "run what failed in this result file"},
          {"probe", optional_value, "KINDS", "standard",
           "also run variants of each case: standard, huge, invalid or all"},
          {"skip-probes", value, "WORDS", nullptr,
           "leave out probes of these kinds, or with these words in their labels"},
          {"shard", value, "I/N", nullptr, "run share I of N, from 1"},
          {"merge", list, "FILES", nullptr,
           "join the shards' result files into -o, and run nothing"},
          {"validate", boolean, "B", "false", "check the cases and run nothing"},
          {"coverage", boolean, "B", "false",
           "say what of each operator's spec the cases never reach, and run nothing"},
          {"list-ops", boolean, "B", "false", "show the built-in operators, and run nothing"},
          {"list", boolean, "B", "false", "print the names of the enabled cases and run nothing"},
      }};
}

FlagGroup judging_flags() {
  return {
      "What is tested, and how",
      {
          {"lib", repeats, "FILE", nullptr,
           "test this library; repeat it for a split stack (default OPGATE_LIBRARY_PATH, else "
           "opgate's)"},
          {"supports", value, "FILE", nullptr, "JSON that says what a specialised kernel takes"},
          {"targets", value, "LIST", nullptr,
           "cpu, cpu-<instruction set>, cuda, cuda-sim or all (default OPGATE_TEST_TARGETS, else "
           "cpu, and cuda where usable)"},
          {"require-targets", boolean, "B", "false", "an absent target is a failure, not a skip"},
          {"list-targets", boolean, "B", "false", "say which targets are usable, and run nothing"},
          {"compare", value, "NAME", "strict",
           "strict, isclose, or TTK's mixed, close, stat_rel_err, cosine, binary, requant or "
           "cross_check"},
          {"golden-mode", value, "MODE", "Enable",
           "Disable judges no values; Promote keeps the golden unrounded for TTK's standards"},
          {"compute-dtype", value, "NAME", "",
           "tf32, float16 or bfloat16, for a kernel that is narrow on purpose; float32 allows no "
           "narrow step"},
          {"accumulate", value, "NAME", "",
           "bfloat16, float16 or hopper_fp8, for running sums that are narrow on purpose"},
          {"checks", value, "WHICH", "all", "all, or none for no memory checks"},
          {"dl,deterministic-level", value, "N", "0", "from 1, all launches must agree in bits"},
          {"run", value, "N", "3", "timed launches of each case"},
          {"warmup", boolean, "B", "true", "launch once more first, untimed"},
          {"shrink", boolean, "B", "false",
           "reduce failing cases; writes <output stem>_shrunk.csv"},
      }};
}

FlagGroup data_flags() {
  return {"Data",
          {
              {"seed,random-seed", value, "N", "0", "the seed of all input data"},
              {"input-dist", value, "NAME", "uniform",
               "uniform, normal, or uneven, which is the default for your own operators"},
              {"index-fill", value, "HOW", "scrambled", "scrambled, or sequential"},
              {"manual-data-dirs", list, "DIRS", nullptr,
               "replay the data in these folders; with --no-prof, store it there"},
              {"no-prof", boolean, "B", "false",
               "prepare data for replay, and run nothing; needs --dump"},
              {"dump", optional_value, "LIST", "full", "write tensors: in, out, golden or full"},
              {"dump-on-fail", boolean, "B", "false", "write all tensors of a case that fails"},
              {"dump-format", value, "NAME", "bin", "bin, npy, pt or print"},
          }};
}

FlagGroup report_flags() {
  return {
      "Reports",
      {
          {"output,o", value, "FILE", nullptr, "the result file (default <input stem>_result.csv)"},
          {"append,a", value, "FILE", nullptr, "add the rows to this result file"},
          {"resume", boolean, "B", "false", "keep the rows in the result file, and run the rest"},
          {"junit", value, "FILE", nullptr, "also write JUnit XML"},
          {"json", value, "FILE", nullptr, "also write JSON"},
          {"html", value, "FILE", nullptr, "also write a self-contained page"},
          {"baseline", value, "FILE", nullptr, "list what has changed since this JSON report"},
          {"po,progress-output", value, "FILE", nullptr, "keep the progress in this file"},
          {"print", boolean, "B", "true", "show the progress"},
          {"timings", boolean, "B", "false",
           "show where the time went; for a graph, the value may name a .csv or .json file"},
      }};
}

FlagGroup bench_flags() {
  return {"Speed",
          {
              {"bench", boolean, "B", "false", "time each case that has passed"},
              {"bench-mode", value, "MODE", "eager",
               "eager, or replay: one plan, and on a GPU a CUDA graph"},
              {"bench-cache", value, "STATE", "warm",
               "warm, or cold: the caches are emptied before each launch"},
              {"bench-time", value, "S", "1", "the budget of one case on one leg"},
              {"bench-noise", value, "PERCENT", "0.5",
               "stop earlier when the median is known this well"},
              {"bench-csv", value, "FILE", nullptr, "also write the table of timings"},
              {"beside", repeats, "FILE", nullptr,
               "put the timings of this JSON report in the table too"},
              {"max-slowdown", value, "X", nullptr,
               "fail what is slower than in --baseline by this and the noise, as in 10% or 2x"},
          }};
}

FlagGroup graph_flags() {
  return {
      "Chains of operators",
      {
          {"graph", value, "FILE", nullptr, "validate this graph, in place of a case file"},
          {"steps", value, "N", "1", "run it this often, with new inputs and its state carried on"},
          {"max-drift", value, "X", nullptr,
           "fail a relative distance from the free-running golden above this"},
          {"under-test", value, "OPS", nullptr,
           "take only these operators from --lib or --provider, and the others from opgate"},
          {"mode", value, "NAME", "ci", "dev, ci or release; OPGATE_FLAGS sets single switches"},
      }};
}

FlagGroup worker_flags() {
  return {
      "Workers",
      {
          {"pc,process-count", value, "N", "1",
           "cases at a time on each device; they share the cores"},
          {"devices,device-whitelist", value, "LIST", nullptr,
           "the GPUs, or the devices of a foreign stack, as in 0-7,^3 (default 0)"},
          {"dev,device", value, "N", nullptr, "use this many of them"},
          {"device-blacklist", value, "LIST", nullptr, "leave these out"},
          {"proc-timeout", value, "S", "3600", "seconds for one case on one leg; 0 is no limit"},
          {"proc-no-reuse", boolean, "B", "false", "start a new worker for each case"},
          {"memory", value, "GIB", nullptr, "what all workers may take (default: what is free)"},
          {"no-memory-check", boolean, "B", "false", "start cases whether or not they fit"},
          {"limit,l", value, "GIB", "30", "a case with more tensor data is invalid"},
          {"fail-fast", boolean, "B", "false", "start no case after a failure"},
      }};
}

FlagGroup leg_flags() {
  return {
      "Legs",
      {
          {"eager", boolean, "B", "true", "call through the LibTorch dispatcher"},
          {"const,c", boolean, "B", "false", "also call through torch.compile, with static shapes"},
          {"dynamic,d", boolean, "B", "false",
           "also call through torch.compile, with dynamic shapes"},
          {"torch-device", value, "DEVICE", "cpu",
           "any device of PyTorch, such as npu:1, in place of --targets"},
          {"compile-backend", value, "NAME", "inductor",
           "a back end of torch.compile, or the dotted path of a function that makes one"},
          {"fullgraph", boolean, "B", "true", "a compiled leg allows no graph break"},
          {"cpu", optional_value, "", "true", "--targets decides where the legs run", ignored},
          {"sig,signature", repeats, "", nullptr, "signatures come from the callable itself",
           ignored},
          {"aclgraph", boolean, "", nullptr, kAscendOnly, refused},
          {"super-kernel", boolean, "", nullptr, kAscendOnly, refused},
          {"binary,b", optional_value, "", "true", kAscendOnly, refused},
          {"core-limit", value, "", nullptr, kAscendOnly, refused},
      }};
}

FlagGroup user_flags(Api api) {
  FlagGroup group{"Your own operator",
                  {
                      {"plugin", repeats, "PATHS", nullptr,
                       "Python files or folders with specs: goldens, hooks and declarations"},
                      {"plugin-only", boolean, "B", "false",
                       "run a built-in operator only with a plugin's hooks"},
                      {"python", value, "PATH", nullptr,
                       "the interpreter for all that runs in Python (default: opgate's)"},
                  }};
  if (api == Api::aclnn) {
    group.flags.insert(
        group.flags.end(),
        {{"headers", repeats, "DIRS", nullptr,
          "where other aclnn functions are declared; then TTK_OP_API_HEADER_PATH"},
         {"provider", value, "", nullptr,
          "it takes a Python callable on e2e_runner, and no remote third-party server", refused}});
  } else {
    group.flags.insert(
        group.flags.end(),
        {{"import", repeats, "MODULES", nullptr, "import these modules or .py files first"},
         {"load-library", repeats, "FILES", nullptr, "load these into torch.ops first"},
         {"provider", repeats, "NAME=PATH", nullptr,
          "run the cases on this Python callable, in a row of its own"}});
  }
  return group;
}

FlagGroup other_flags() {
  return {
      "Other",
      {
          {"help,h", nothing, "", nullptr, "show this text"},
          {"version,v", nothing, "", nullptr, "show the version"},
          {"backend", value, "", nullptr, "the library under test decides where a case runs",
           ignored},
          {"config", value, "", nullptr, "opgate has no settings file", ignored},
          {"task-prof", optional_value, "", "true", "times always come from the host's clock",
           ignored},
          {"title,titles", optional_value, "", "all", "the result file always has every column",
           ignored},
          {"csv-preserve", optional_value, "", "true",
           "the result file repeats the known columns only", ignored},
          {"single-log", optional_value, "", "true",
           "there are no log files; all goes to the console", ignored},
          {"rerun", optional_value, "", "true", "use --rerun-failed with a result file", refused},

          {"xpu-perf", boolean, "", nullptr, kRemoteOnly, refused},
      }};
}

}  // namespace

std::vector<FlagGroup> runner_flags(Api api) {
  std::vector<FlagGroup> groups{choosing_flags(), judging_flags(), user_flags(api), data_flags(),
                                report_flags(),   bench_flags(),   graph_flags(),   worker_flags()};
  if (api == Api::torch) groups.push_back(leg_flags());
  groups.push_back(other_flags());
  for (const char* names :
       {"plat,platform", "clear-ub", "clear-l1", "clear-l0", "simt-stack-dcu", "simt-stack-dvg",
        "sim-cores", "sim-obj", "sim-output", "sim-report", "sim-soc"})
    groups.back().flags.push_back({names, optional_value, "", "true", kAscendOnly, refused});
  return groups;
}

}  // namespace opgate
