// What the comparator is asked, and what it answers. docs/verdict.md defines the rules.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/layout.h"
#include "core/tolerance.h"

namespace opgate {

// From `mixed` on they are TTK's. The last two are applied by a plugin's hooks.
enum class Standard : std::uint8_t {
  strict,
  isclose,
  mixed,
  close,
  stat_rel_err,
  cosine,
  binary,
  requant,
  cross_check,
  compare_hook
};
inline constexpr std::array kStandardNames{"strict",       "isclose", "mixed",  "close",
                                           "stat_rel_err", "cosine",  "binary", "requant",
                                           "cross_check",  "compare"};

inline const char* name_of(Standard standard) {
  return kStandardNames.at(static_cast<std::size_t>(standard));
}
inline bool is_ttk(Standard standard) { return standard >= Standard::mixed; }

struct Criteria {
  Standard standard = Standard::strict;
  Tolerance tolerance;
  // A case that states its own tolerances is held to them, however ill-conditioned its data.
  bool stated_by_case = false;
  ComputeType compute;
  // One of TTK's standards takes the golden as it is, and not rounded to the output's dtype.
  bool promoted = false;
  // A plugin's number for the largest error of `mixed`, or the threshold of `stat_rel_err`; or 0.
  double limit = 0;
  // Under `strict`, an ensemble judges the values. The comparator then only notes the elements that
  // a float32 kernel would not give, and holds the result to tolerances that a user has stated.
  bool has_ensemble = false;
  bool has_own_numbers = false;
};

// The factor keeps a count that is exactly at the limit from failing on a rounded product.
inline bool exceeds_fraction(int64_t count, int64_t total, double fraction) {
  return static_cast<double>(count) > fraction * static_cast<double>(total) * (1 + 0x1p-50);
}

// A case that would let a result pass which is this much too large has decided nothing.
inline double gross_error(DType dtype) {
  return std::max(0.25, std::ldexp(4, -info(dtype).fraction_bits));
}

// Below this size an error is taken relative to the floor, not to the golden.
inline constexpr double kRelativeFloor = 0x1p-14 / 0.005;

struct Difference {
  int64_t index = 0;
  Dims coordinates;
  double actual = 0;
  double expected = 0;
  double relative_error = 0;
  std::string allowed;  // the range, where an ensemble has told it

  static Difference of(int64_t index, double actual, double expected) {
    const bool finite = std::isfinite(actual) && std::isfinite(expected);
    const double relative =
        finite ? std::fabs(actual - expected) / std::max(std::fabs(expected), kRelativeFloor)
               : HUGE_VAL;
    return {.index = index, .actual = actual, .expected = expected, .relative_error = relative};
  }
};

// How many errors lie where, on two axes of a tensor. A long axis is shared out over the cells.
struct HeatMap {
  struct Side {
    int axis = -1;  // none, for the rows of a vector
    std::string noun;
    int64_t size = 1;
    int64_t cells = 1;
  };
  Side rows, columns;
  std::vector<int64_t> counts;  // row by row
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
  std::vector<HeatMap> heat_maps;
  // Errors by relative size: below 1e-7, each decade up to 100, above, and not finite.
  std::vector<int64_t> histogram;
  std::map<std::string, double> figures;  // of one of TTK's standards, or of an ensemble
  std::string level;                      // of an ensemble: the finest that was met
  std::string second_opinion;             // where strict would give the other verdict

  double pass_rate() const {
    if (judged == 0) return verdict == Verdict::pass ? 1 : 0;
    return static_cast<double>(judged - errors) / static_cast<double>(judged);
  }
};

}  // namespace opgate
