// Repeats a timed step until its median is known well enough.
#pragma once

#include <functional>
#include <vector>

#include "core/measurement.h"

namespace opgate {

struct Quartiles {
  static Quartiles of(std::vector<double> samples);

  double lower, median, upper;
};

struct Samples {
  std::vector<double> times;
  bool is_settled = false;
};

// The step returns its time. `clock` gives the seconds that have passed.
Samples take_samples(const std::function<double()>& step, const BenchSettings& settings,
                     const std::function<double()>& clock);
Samples take_samples(const std::function<double()>& step, const BenchSettings& settings);

}  // namespace opgate
