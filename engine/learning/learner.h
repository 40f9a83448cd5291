// Learns from one example, by asking its reference about others.
#pragma once

#include "engine/learning/teacher.h"

namespace opgate::learning {

// What the reference does not confirm, and no declaration states, stays as it is in the example.
Model learn(const Lesson& lesson);

}  // namespace opgate::learning
