// The statistics that see a fault below one element's noise, and their limits.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "golden/ensemble/spread.h"

namespace opgate::ensemble {

// How many sigmas one of so many elements may be off.
double element_limit(int64_t elements);

// The ensembles may be null.
struct Calibration {
  const Spread* allowed;
  const Spread* extra;
  const Spread* flips;
  double slope_floor;
  bool judges_size;
};

// The slice that is nearest to its limit, or farthest beyond it.
struct Worst {
  double value = 0;
  double severity = 0;
  std::size_t cut = 0;
  int64_t slice = 0;
};

struct Statistics {
  // The root mean square of z, and the slope of the error against the golden.
  Worst size, slope, slice_size, slice_slope;
  // How surely the slices of one cut all err to one side, though rounding leaves each its own way.
  Worst lean;
  double relative_error = 0, worst_slice_error = 0;
  double slope_limit = 0;
  // All that is not exact in the golden is zero, but for rounding.
  bool is_noise = false;

  // Without the lean, which only many runs can confirm.
  double severity() const;
  std::map<std::string, double> figures() const;
  std::vector<std::string> reasons(const Slicing& slicing, const Dims& origin) const;
};

Statistics statistics_of(const SlicedGolden& golden, const SliceSums<kTerms>& sums,
                         const Calibration& calibration);

}  // namespace opgate::ensemble
