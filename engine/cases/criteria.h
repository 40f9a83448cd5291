#pragma once

#include "engine/cases/hooks.h"

namespace opgate {

// Sets the criteria of each output: the case's numbers, else a plugin's, else the operator's, else
// the dtype's. Throws InvalidCase.
void set_criteria(const Case& test, const CaseSettings& settings, const ToleranceRules& rules,
                  BoundCase& bound);

}  // namespace opgate
