#pragma once

#include <vector>

#include "golden/comparator/comparator.h"
#include "engine/cases/binding.h"
#include "engine/run/path.h"

namespace opgate {

// Streams the golden against a call's results. Both have an entry for each output.
std::vector<Comparison> judge(const BoundCase& bound, const std::vector<Actual>& actuals,
                              int threads);
// What the path holds after a launch.
std::vector<Actual> results_on(Path& path, const Call& call);

}  // namespace opgate
