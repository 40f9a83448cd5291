#pragma once

#include <span>
#include <vector>

#include "core/layout.h"

namespace opgate {

// The magnitudes of a golden that is Condition::unscaled. Each is the size of its value, or the
// median size in its row if that is more, since a value may be small because its terms cancel.
std::vector<double> usual_sizes(std::span<const double> values, const Dims& shape);

}  // namespace opgate
