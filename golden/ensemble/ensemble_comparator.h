// Judges an output by the spread of its reference's rounded runs. docs/verdict.md has the rule.
#pragma once

#include <map>
#include <optional>

#include "core/call.h"
#include "core/comparison.h"
#include "golden/ensemble/explanation.h"
#include "golden/ensemble/spread.h"

namespace opgate::ensemble {

// What a level allows, by the numbers of its ensembles. One without runs allows nothing.
struct Allowance {
  // float32's own noise. Unlike a 16-bit rounding, it may all go one way.
  int base = -1;
  // All that the level allows in full.
  int allowed = -1;
  // Further 16-bit steps. They count only up to a few last places, unless `is_capped` is off.
  int extra = -1;
  // Runs in which the values near a boundary land on either side.
  int flips = -1;
  bool is_capped = true;
  // The dtype that those steps round to, if there are any.
  std::optional<DType> narrow;
};

struct Judgement {
  // The largest ratio of a statistic to its limit. The output passes up to 1.
  double severity = 0;
  // The same of the whole output alone, which a few runs know best.
  double pooled_severity = 0;
  // The weighted root mean square of the error, over that of the golden.
  double relative_error = 0;
  // A slope above this fails. It is 0 if all must be exact, and -1 if the golden is only noise.
  double slope_limit = 0;
  // Its `figures` are the statistics. The rest is filled in only where it was asked for.
  Comparison comparison;
};

class EnsembleComparator {
 public:
  // Marks an element that the reference has not written. It is a quiet NaN.
  static constexpr uint64_t kUnspecified = 0x7FFDA5A5A0000000;

  // Keeps a reference to the golden, which is not rounded. The dtype is not complex.
  EnsembleComparator(Tensor expected, std::span<const double> golden);
  EnsembleComparator(const EnsembleComparator&) = delete;
  EnsembleComparator& operator=(const EnsembleComparator&) = delete;
  ~EnsembleComparator() = default;

  void add_run(int ensemble, const double* run);
  // Says that it judges a part of a larger output, by whose indices an explanation then goes.
  void place_in(const Dims& whole, const Dims& origin);
  const Part& part() const { return part_; }

  // `actual` is dense, and of the expected dtype. Of integers only the slopes are judged, since
  // Hull judges their elements.
  Judgement judge(const void* actual, const Allowance& allowance, bool explains) const;
  // Sets those two fields. A result that is not finite where the golden is counts as infinite.
  void measure_largest_errors(const void* actual, Comparison& comparison) const;
  // Each element's scale of error, before the store's rounding.
  void fill_scales(const Allowance& allowance, double* sigmas) const;
  // The least power of two by which the golden can be too large and show a slope above the limit.
  // It is 0 if the golden has no size.
  double smallest_seen(double slope_limit) const;

  // Two faults of the store that coarser levels would take for rounding. `base` numbers an
  // ensemble.
  bool is_truncated(const void* actual, int base) const;
  // Whether all values fit the narrow dtype, though those of that ensemble seldom do.
  bool went_through(DType narrow, const void* actual, const double* run) const;

 private:
  class Pass;

  const Spread* spread(int ensemble) const;
  ScalePiece scale_at(const Allowance& allowance, const SlicedGolden::Place& at) const;

  // A lone pass gets the pieces in their order.
  void read_into(std::vector<Pass>& passes, const void* actual, const Allowance& allowance,
                 SliceSums<kTerms>& sums) const;

  Tensor expected_;
  Part part_;
  SlicedGolden golden_;
  std::map<int, Spread> spreads_;
};

}  // namespace opgate::ensemble
