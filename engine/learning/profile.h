// What a tensor's own values show, before the reference is asked.
#pragma once

#include "engine/learning/model.h"

namespace opgate::learning {

// The part of a tensor of that shape that is looked at. It keeps whole rows.
Dims corner_of(const Dims& shape);

// Takes its name, role, dtype, shape, corner and values, and finds its content. Its axes are
// constants. Whole numbers that may be indices or lengths get the content `index`.
TensorModel profiled(TensorModel tensor);

}  // namespace opgate::learning
