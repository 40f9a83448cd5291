// Finds which sizes of an example may change, and which must change together.
#pragma once

#include <set>

#include "engine/learning/teacher.h"

namespace opgate::learning {

// Equal sizes are guessed to be one axis, and the reference splits or confirms each guess. The
// sizes in `pinned` stay constants. Each axis is left with a small base that the reference takes.
void find_axes(Model& model, const std::set<int64_t>& pinned, const Teacher& teacher);

}  // namespace opgate::learning
