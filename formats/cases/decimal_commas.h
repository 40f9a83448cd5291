// Someone who writes 0,5 for a half would otherwise give the two numbers 0 and 5.
#pragma once

#include "formats/cases/case_file.h"

namespace opgate {

// Both throw InvalidCase.
// For a cell that is just such a number.
void refuse_decimal_comma(const CaseRow& row, std::string_view column);
// For a range whose two bounds would become a range with extras.
void refuse_decimal_commas_in_ranges(const CaseRow& row, std::string_view column);

}  // namespace opgate
