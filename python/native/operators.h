// What opgate/operators.py asks of the built-in operators, in the caller's own process.
#pragma once

#include <string>

#include "core/spec.h"

namespace opgate {

// Both are JSON. A reply that has "error" says why there is no other.
std::string answer_for_operators(const Registry& registry, const std::string& request);

}  // namespace opgate
