// The command line of both runners.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "harness/cases/binding.h"
#include "harness/execution/run_case.h"
#include "harness/probes/probes.h"

namespace opgate {

struct Options {
  std::filesystem::path input;
  std::filesystem::path output;
  bool output_given = false;

  // Comma lists, as typed.
  std::optional<std::string> names;
  std::optional<std::string> indexes;
  std::optional<std::string> operators;

  // Absolute. Empty for the program's own library.
  std::vector<std::string> libraries;
  std::optional<std::filesystem::path> supports;
  ProbeKinds probes;

  CaseSettings cases;
  RunSettings run;  // its thread count is that of one worker
  std::vector<std::string> legs;

  std::string python;
  int lanes = 1;
  double timeout_seconds = 0;
  std::optional<int64_t> memory_bytes;
  bool resume = false;
  bool shrink = false;
  bool validate = false;
  bool fail_fast = false;
  bool timings = false;

  // The flags that decide a row's result, for its rerun command.
  std::vector<std::string> deciding_flags;
};

// Nothing after --help or --version, which it prints. Throws UsageError.
std::optional<Options> parse_options(Api api, const std::string& program,
                                     const std::vector<std::string>& arguments);

// The trimmed items that are not empty.
std::vector<std::string> split_list(std::string_view text, std::string_view separators = ",");

}  // namespace opgate
