// Checks a call's shapes and dtypes against a spec, and infers those of returned tensors.
#pragma once

#include "core/call.h"
#include "core/spec.h"

namespace opgate {

// Adds a tensor for each that the call returns, and gives the sizes of the named axes.
// Throws InvalidCase with the argument, the value and the rule.
AxisSizes apply_shape_rules(const OpSpec& spec, Call& call);

}  // namespace opgate
