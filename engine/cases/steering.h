#pragma once

#include "core/spec.h"

namespace opgate {

// The nearest sizes within the axes' limits that keep the constraints which steer. Where there are
// none nearby, a constraint stays broken.
AxisSizes steered(AxisSizes sizes, const std::vector<Constraint>& constraints,
                  const std::vector<Axis>& axes);

}  // namespace opgate
