// Dtypes as case files name them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/dtype.h"
#include "core/tolerance.h"

namespace opgate {

// In any letter case, and with PyTorch's names and prefix too.
std::optional<DType> dtype_named(std::string_view name);
// For a name that has no dtype: the rule that it breaks.
std::string why_no_dtype(std::string_view name);

// Nothing for an unknown name.
std::optional<ComputeType> find_compute_type(std::string_view name);
inline constexpr const char* kComputeDtypes = "float32, tf32, float16 or bfloat16";

// Likewise. No name gives an empty one.
std::optional<std::string> find_accumulator(std::string_view name);
inline constexpr const char* kAccumulators = "bfloat16, float16 or hopper_fp8";

}  // namespace opgate
