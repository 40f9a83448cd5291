#pragma once

#include <functional>

#include "engine/cases/domain.h"

namespace opgate {

// A smallest supported case that `fails_alike` still holds for: no single step that shrinking knows
// makes it smaller. The case must be a legal call.
Case shrink(const Case& test, const Domain& domain,
            const std::function<bool(const Case&)>& fails_alike);

}  // namespace opgate
