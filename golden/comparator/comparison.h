// What the comparator is asked, and what it answers. docs/gate.md defines the rules.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/layout.h"
#include "core/tolerance.h"

namespace opgate {

enum class Standard : std::uint8_t { strict, isclose };

inline const char* name_of(Standard standard) {
  return standard == Standard::strict ? "strict" : "isclose";
}

struct Criteria {
  Standard standard = Standard::strict;
  Tolerance tolerance;
  // A case that states its own tolerances is held to them, however ill-conditioned its data.
  bool stated_by_case = false;
  ComputeType compute;
};

struct Difference {
  int64_t index = 0;
  Dims coordinates;
  double actual = 0;
  double expected = 0;
  double relative_error = 0;
};

enum class Verdict : std::uint8_t { pass, fail, undecidable };

// The judgement of one output.
struct Comparison {
  static constexpr std::size_t kIndicesKept = 1000;
  static constexpr std::size_t kWorstKept = 5;

  std::string label;
  Criteria criteria;
  Verdict verdict = Verdict::fail;
  std::string reason;   // unless it passed
  std::string check;    // the first check that failed, in a word
  std::string pattern;  // what the errors have in common
  std::string warning;  // when a pass would prove little

  int64_t judged = 0;  // elements that were held against the golden, or found changed
  int64_t errors = 0;  // those that broke a rule
  int64_t undecidable = 0;
  double max_absolute_error = 0;
  double max_relative_error = 0;
  std::vector<int64_t> first_indices;  // of errors; logical, ascending
  std::vector<Difference> worst;       // errors, by falling relative error

  double pass_rate() const {
    if (judged == 0) return verdict == Verdict::pass ? 1 : 0;
    return static_cast<double>(judged - errors) / static_cast<double>(judged);
  }
};

}  // namespace opgate
