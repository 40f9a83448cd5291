// Learns from one example, by asking its reference about others.
#pragma once

#include "engine/learning/model.h"

namespace opgate::learning {

struct Lesson {
  std::vector<Sample> samples;
  NamedValues values;  // the arguments that are plain numbers or flags
  Dims pinned;         // the sizes of further tensors, which stay as they are
};

// What the reference does not confirm stays as it is in the example.
Model learn(const Lesson& lesson, const Oracle& oracle);

}  // namespace opgate::learning
