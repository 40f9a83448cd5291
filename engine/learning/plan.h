// Chooses the probes of what has been learnt.
#pragma once

#include "engine/learning/teacher.h"

namespace opgate::learning {

// One thing changes at a time at first, and then two. The reference takes `steps` at the base.
std::vector<Departure> plan_probes(const Model& model, const Teacher& teacher, int64_t steps);

}  // namespace opgate::learning
