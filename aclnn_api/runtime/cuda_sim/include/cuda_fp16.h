// cuda-sim's stand-in for the CUDA header of this name.
#pragma once

#include "compat/highway.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
using __half = hwy::float16_t;

inline float __half2float(__half value) { return opgate::compat::ConvertScalarTo<float>(value); }
inline __half __float2half_rn(float value) {
  return opgate::compat::ConvertScalarTo<__half>(value);
}
// NOLINTEND(bugprone-reserved-identifier)
