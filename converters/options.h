// The command line of params_to_cases.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/literal.h"
#include "core/spec.h"

namespace opgate::converters {

struct Options {
  const OpSpec* spec = nullptr;
  std::filesystem::path input;
  std::filesystem::path output_folder;
  std::string output_stem;  // empty for the usual file names
  std::string variable;
  std::vector<std::string> tests;
  std::string python;
  // From the file's keys to the operator's own names.
  std::map<std::string, std::string> renamed;
  std::set<std::string> ignored;
  // By the operator's own names.
  std::map<std::string, Literal> defaults;
  std::optional<int64_t> byte_limit;
  bool disable_illegal = false;
  bool check = false;
  // In place of an input, unless it is 0.
  int random_cases = 0;
  uint64_t seed = 0;
  bool in_contract = false;
};

// Nothing when a flag such as --help has been answered. Throws UsageError.
std::optional<Options> parse_options(const Registry& operators, int argc, char** argv);

}  // namespace opgate::converters
