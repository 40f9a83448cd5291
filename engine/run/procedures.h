#pragma once

#include "engine/run/trial.h"

namespace opgate {

// Takes a case through its procedure. The path is left bound.
void follow_procedure(const BoundCase& bound, Trial& trial);

}  // namespace opgate
