#pragma once

#include <functional>

#include "engine/cases/domain.h"

namespace opgate {

// A smallest supported case that `fails_alike` still holds for: no single step that shrinking knows
// makes it smaller. The row must be a legal call.
CaseRow shrink(const CaseRow& row, const Fitter& fitter,
               const std::function<bool(const CaseRow&)>& fails_alike);

}  // namespace opgate
