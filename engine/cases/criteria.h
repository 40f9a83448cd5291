#pragma once

#include <vector>

#include "engine/cases/hooks.h"

namespace opgate {

// Both throw InvalidCase.
ComputeType read_compute_type(const CaseRow& row, const ComputeType& fallback);
// Sets the criteria of each output: the row's columns, else a plugin's numbers, else the
// operator's, else the dtype's.
void read_criteria(const CaseRow& row, const CaseSettings& settings, const Hooks::Rules& rules,
                   BoundCase& bound);

}  // namespace opgate
