// Turns the values in a case's attributes into arguments. These throw InvalidCase.
#pragma once

#include <string_view>

#include "core/literal.h"
#include "core/spec.h"

namespace opgate {

// For any kind but tensors. A scalar gets the widest dtype of its value's kind.
Argument::Value attribute_value(const Literal& literal, Kind kind, Api api, std::string_view label);

// The data of a tensor that an attribute spells out: one number, or one for each element.
SourcePtr attribute_data(const Literal& literal, const Tensor& tensor);

}  // namespace opgate
