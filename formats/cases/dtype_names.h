// Dtypes as case files name them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/dtype.h"

namespace opgate {

// In any letter case, and with PyTorch's names and prefix too.
std::optional<DType> dtype_named(std::string_view name);
// For a name that has no dtype: the rule that it breaks.
std::string why_no_dtype(std::string_view name);

}  // namespace opgate
