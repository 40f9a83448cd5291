#pragma once

#include <vector>

#include "harness/cases/binding.h"
#include "harness/execution/path.h"

namespace opgate {

// Streams the golden against what the path holds after a launch. One result for each output.
std::vector<Comparison> judge(const BoundCase& bound, Path& path, int threads);

}  // namespace opgate
