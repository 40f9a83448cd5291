#pragma once

#include <string_view>
#include <vector>

#include "core/spec.h"

namespace opgate {

// Gives a C function's tensors their roles: by the case's indexes, else by their names.
void assign_roles(std::vector<Parameter>& parameters, std::string_view function,
                  const Dims& output_slots, const Dims& in_place_slots);

}  // namespace opgate
