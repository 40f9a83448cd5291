// What opgate/plugins.py says of a spec, laid over what the signature gives. Python has checked it.
#pragma once

#include "engine/cases/hooks.h"
#include "paths/python/messages.h"

namespace opgate {

Parameter parameter_in(const nlohmann::json& description);
// A plugin's `tolerance`, by the name of the dtype, and back.
Hooks::Rules rules_in(const nlohmann::json& tolerance);
nlohmann::json tolerance_of(const Hooks::Rules& rules);
Hooks hooks_in(const nlohmann::json& reply);

// Says whether the constraint with that rule holds.
using ConstraintTest = std::function<bool(const std::string&, const AxisSizes&)>;
void apply_declarations(OpSpec& spec, const nlohmann::json& declarations,
                        const ConstraintTest& holds);

}  // namespace opgate
