// The command line of both runners.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/probes/probes.h"
#include "engine/run/run_case.h"
#include "engine/workers/worker_pool.h"
#include "graph/validation.h"
#include "paths/python/settings.h"
#include "replay/dump.h"
#include "reports/reports.h"
#include "runner/marker_expression.h"
#include "runner/program.h"

namespace opgate {

struct Filters {
  // Comma lists, as typed.
  std::optional<std::string> names;
  std::optional<std::string> indexes;
  std::optional<std::string> operators;
  std::optional<std::string> excluded_operators;
  std::optional<std::string> priorities;

  std::optional<MarkerExpression> markers;
  std::optional<std::size_t> sample;
  std::optional<std::filesystem::path> earlier_results;
  // Read from those.
  std::vector<std::string> failed_names;
  std::set<std::string, std::less<>> earlier_names;
};

struct TargetChoice {
  std::vector<std::string> names;  // empty for the default
  std::string origin;              // the flag, the variable or the file that named them
  bool is_torch_device = false;    // --torch-device stands in for them
  bool required = false;
  bool list = false;
  bool are_several = false;  // known once they are chosen
  std::string device_flag;   // the one that chose devices, if any did
};

struct Shard {
  std::size_t index = 1;  // from 1
  std::size_t count = 1;
};

// `store` runs the cases on generated data, and prepares it too.
enum class DataMode : std::uint8_t { generate, prepare, store, replay };

struct DataSettings {
  DataMode mode = DataMode::generate;
  std::vector<std::filesystem::path> roots;  // absolute
  DumpSettings prepared;
  DumpSettings dump;
};

// Who has started the command.
struct Caller {
  std::filesystem::path executable;  // of the program
  std::function<bool()> must_stop;
  CommandResult* result = nullptr;  // null for the program itself, which prints

  void warn(std::string_view text) const;
};

struct Options {
  std::filesystem::path input;
  std::optional<std::string> sheet;
  std::vector<std::filesystem::path> merged;  // in place of an input
  std::filesystem::path output;
  bool output_given = false;
  bool append = false;
  std::optional<std::filesystem::path> progress;
  ReportFiles reports;

  Filters filters;
  std::optional<Shard> shard;
  bool ignore_soc_series = false;
  TargetChoice targets;

  // Absolute. Empty for the program's own library.
  std::vector<std::string> libraries;
  std::optional<std::filesystem::path> supports;
  ProbeKinds probes;
  std::vector<std::string> skipped_probes;  // words of theirs

  CaseSettings cases;
  bool seed_given = false;
  RunSettings run;  // its thread count is that of one worker
  DataSettings data;
  std::vector<Leg> legs;
  graph::GraphSettings graph;  // its file is the input

  std::string python;
  UserSettings user;
  // The APIs of other packages that run in place of our stand-ins for them.
  std::set<std::string, std::less<>> foreign_apis;
  // The case file has a say in these two.
  bool reads_in_python = false;  // some case cannot be read without it
  bool runs_in_python = false;   // the C and eager legs too
  PoolSettings pool;             // its lanes, like the thread count, are for one device
  std::optional<int64_t> memory_bytes;
  bool resume = false;
  bool shrink = false;
  bool validate = false;
  bool list = false;
  bool list_operators = false;
  bool coverage = false;
  bool fail_fast = false;
  bool timings = false;
  bool show_progress = true;

  // The flags that decide a row's result, for its rerun command.
  std::vector<std::string> deciding_flags;
  std::vector<std::string> warnings;
  Caller caller;
};

std::vector<std::string> leg_names(const Options& options);

// Nothing after --help or --version, which it prints. Throws UsageError.
std::optional<Options> parse_options(Api api, const std::string& program,
                                     const std::vector<std::string>& arguments);

}  // namespace opgate
