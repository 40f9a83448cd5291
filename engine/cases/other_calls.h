// What a procedure needs besides the case's own call.
#pragma once

#include "engine/cases/binding.h"

namespace opgate {

// Adds the procedure's other calls, spare storage or watched parts. Throws InvalidCase.
void prepare_procedure(BoundCase& bound, const Case& test, const Registry& registry,
                       const CaseSettings& settings);

}  // namespace opgate
