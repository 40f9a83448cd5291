// A param set as its file has it. No key has a meaning yet.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "converters/options.h"
#include "core/literal.h"

namespace opgate::converters {

inline constexpr std::size_t kMaxCases = 100'000;

struct Mark {
  std::string name;  // skip, skipif or xfail
  std::string reason;
  bool applies = true;  // its condition held
};

// A dict of a list, or one call of a test.
struct Entry {
  std::string place;  // "ENABLED_PARAMS[2]", or "test_decode[4-True]"
  std::string id;     // pytest's, if it has one
  Literal values;     // a dict, in a file that is right
  // A test's argument is one value, even if it is a list. Only a dict stands for a product.
  bool holds_arguments = false;
  std::vector<Mark> marks;
};

struct ParamSet {
  std::string source;  // "ENABLED_PARAMS", or "3 tests"
  std::vector<Entry> entries;
  std::vector<std::string> notes;
};

// Has an entry at least. Throws UsageError.
ParamSet read_param_set(const Options& options);

}  // namespace opgate::converters
