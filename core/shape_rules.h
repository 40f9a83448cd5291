// Checks a call's shapes and dtypes against a spec, and infers those of returned tensors.
#pragma once

#include "core/call.h"
#include "core/spec.h"

namespace opgate {

// A call's shapes, as its spec sees them.
struct Shapes {
  AxisNames axes;
  AxisSizes sizes;

  const std::vector<std::string>& axes_of(const Parameter& parameter) const;
};

// The named axes behind a parameter's.
std::vector<std::string> bases_of(const OpSpec& spec, const std::vector<std::string>& axes);
// `sizes` has all that the axes rest on.
Dims shape_along(const OpSpec& spec, const std::vector<std::string>& axes, const AxisSizes& sizes,
                 DType dtype);

// Adds a tensor for each that the call returns. Throws InvalidCase with the argument, the value
// and the rule.
Shapes apply_shape_rules(const OpSpec& spec, Call& call);

}  // namespace opgate
