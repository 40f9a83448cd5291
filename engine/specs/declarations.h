#pragma once

#include "engine/specs/description.h"

namespace opgate {

// Lays them over what the signature gives. The spec keeps a reference to `python`.
void apply_declarations(OpSpec& spec, const Declarations& declarations, Describer& python);

}  // namespace opgate
