#pragma once

#include "engine/specs/description.h"

namespace opgate {

// Whether the constraint with that rule holds.
using RuleTest = std::function<bool(const std::string& rule, const AxisSizes& sizes)>;

// That of an operator of which only its signature will be known.
OpSpec users_spec(const std::string& name);

// Lays them over what the signature gives.
void apply_declarations(OpSpec& spec, const Declarations& declarations, const RuleTest& holds);

}  // namespace opgate
