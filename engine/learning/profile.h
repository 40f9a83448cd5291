// What a tensor's own values show, before the reference is asked.
#pragma once

#include "engine/learning/model.h"

namespace opgate::learning {

// Its sizes are constants. Whole numbers that may be indices or lengths get the content `index`.
TensorModel profile_of(Sample sample);

}  // namespace opgate::learning
