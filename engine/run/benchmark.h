#pragma once

#include "engine/run/trial.h"

namespace opgate {

// Times a case that has passed, while its path still holds it. What is timed is judged too, before
// and after, since a path may time another form of the call than it checks.
void benchmark(const BoundCase& bound, Trial& trial);

}  // namespace opgate
