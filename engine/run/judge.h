#pragma once

#include <vector>

#include "engine/cases/binding.h"
#include "engine/run/path.h"
#include "golden/comparator/comparator.h"

namespace opgate {

// Streams the golden against a call's results. Both have an entry for each output.
std::vector<Comparison> judge(const BoundCase& bound, const std::vector<Actual>& actuals,
                              int threads);
// What the path holds after a launch.
std::vector<Actual> results_on(Path& path, const Call& call);

// Against plain values of that shape. Without magnitudes they are
// Condition::unscaled.
Comparison compare_with_values(const std::string& label, const Actual& actual, const Dims& shape,
                               std::span<const double> values, std::span<const double> magnitudes,
                               const Criteria& criteria);

}  // namespace opgate
