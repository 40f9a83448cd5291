#pragma once

#include <vector>

#include "harness/cases/binding.h"

namespace opgate {

// One for each of call.outputs: the row's columns, else the operator's numbers, else the dtype's.
// Throws InvalidCase.
std::vector<Criteria> read_criteria(const CaseRow& row, const OpSpec& spec, const Call& call,
                                    const CaseSettings& settings,
                                    std::vector<std::string>& warnings);

}  // namespace opgate
