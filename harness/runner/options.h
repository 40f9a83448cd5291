// The command line of both runners.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "harness/cases/binding.h"
#include "harness/execution/run_case.h"

namespace opgate {

struct Options {
  std::filesystem::path input;
  std::filesystem::path output;
  bool output_given = false;

  // Comma lists, as typed.
  std::optional<std::string> names;
  std::optional<std::string> indexes;
  std::optional<std::string> operators;

  CaseSettings cases;
  RunSettings run;  // its thread count is that of one worker
  std::vector<std::string> legs;
  std::string target;
  std::string python;
  int lanes = 1;
  double timeout_seconds = 0;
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
