#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/call.h"
#include "core/comparison.h"
#include "core/golden.h"
#include "golden/comparator/error_map.h"
#include "golden/comparator/pattern.h"
#include "golden/comparator/screen.h"
#include "golden/comparator/ttk_rule.h"

namespace opgate {

// An output as the path really produced it.
struct Actual {
  Dims shape;
  SourcePtr data;
};

// Judges one output, region by region. Each thread has its own, and they are merged at the end;
// the result does not depend on how the regions were shared out.
class Comparator {
 public:
  // Keeps a reference to `expected`, which is not complex. A stored golden takes the place of the
  // computed one in every rule but the strict bound.
  Comparator(const Tensor& expected, Actual actual, const Criteria& criteria,
             SourcePtr stored_golden = {});

  void compare(const GoldenRegion& region);
  // The elements must hold the bits that they held before the call.
  void expect_unchanged(Interval part);
  void merge(const Comparator& other);

  // What compare() has not seen.
  std::vector<Interval> uncovered() const;
  bool has_expected_type() const;
  // Of the result's elements, or null.
  const void* address_of(Interval part) const {
    return has_expected_type() ? actual_.data->address_of(part) : nullptr;
  }
  Comparison result() const;

 private:
  struct Counts {
    int64_t compared = 0;
    int64_t errors = 0;
    int64_t not_close = 0;
    int64_t beyond_bound = 0;
    int64_t unwritten = 0;
    int64_t low_bits = 0;
    int64_t changed = 0;
    int64_t changed_in_stored = 0;
    int64_t undecidable = 0;
    int64_t sampled = 0;
    int64_t sampled_weak = 0;
    int64_t sampled_zero = 0;
    int64_t sampled_non_finite = 0;
  };

  bool is_strict() const { return criteria_.standard == Standard::strict; }
  bool defers() const { return is_strict() && criteria_.has_ensemble; }
  double error_per_magnitude(double roundoffs) const;
  // Of a golden that has no bound.
  bool is_no_outlier(bool is_close, double error, double usual_size) const;
  void set_ceilings(const GoldenRegion& region);
  int64_t screen_piece(const GoldenRegion& region, std::span<const double> golden, int64_t done,
                       uint32_t* suspects);
  std::span<const uint32_t> find_suspects(const GoldenRegion& region, Interval piece);
  void judge(const GoldenRegion& region, int64_t position, int64_t place_in_piece);
  void judge_by_ttk(TtkRule& rule, const GoldenRegion& region, Interval piece);
  bool is_unwritten(int64_t place_in_piece, double actual, double golden) const;
  void judge_low_bits(const GoldenRegion& region, Interval piece);
  void expect_written(const GoldenRegion& region, Interval piece);
  double measure_against_maxima(const Difference& difference);
  void note_wrong_value(const Difference& difference, int64_t place_in_piece, bool unwritten);
  void expect_stored_unchanged(Interval piece);
  void sample(const GoldenRegion& region);
  void measure_sensitivity(const GoldenRegion& region);
  bool holds_its_input(int64_t piece_start, int64_t place_in_piece);
  void note_error(const Difference& difference);
  void keep_index(int64_t index);
  void keep_if_worst(const Difference& difference);
  std::string failure_reason() const;
  const char* failed_check() const;
  std::string warning() const;

  const Tensor& expected_;
  Actual actual_;
  Criteria criteria_;
  SourcePtr stored_;
  std::optional<TtkRule> ttk_rule_;

  Counts counts_;
  bool is_exempt_ = false;
  bool is_unscaled_ = false;
  screen::Maxima cleared_maxima_;
  double max_absolute_ = 0;
  double max_relative_ = 0;
  double max_relative_not_close_ = 0;
  // Under a declared compute type, the least error of scale that some element would have shown.
  double smallest_seen_ = HUGE_VAL;
  std::vector<int64_t> first_indices_;  // a max-heap
  std::vector<Difference> worst_;
  std::vector<Interval> covered_;
  ErrorPattern pattern_;
  ErrorMap map_;

  const void* piece_ = nullptr;  // elements of any dtype, on the path or in the scratch
  std::vector<double> scratch_;
  std::vector<double> before_;  // the same elements before the call
  std::vector<double> stored_piece_;
  int64_t before_start_ = -1;
  std::vector<uint32_t> suspects_;
  std::vector<float> ceilings_;
};

}  // namespace opgate
