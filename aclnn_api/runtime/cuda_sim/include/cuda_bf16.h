// cuda-sim's stand-in for the CUDA header of this name.
#pragma once

#include "compat/highway.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
using __nv_bfloat16 = hwy::bfloat16_t;

inline float __bfloat162float(__nv_bfloat16 value) {
  return opgate::compat::ConvertScalarTo<float>(value);
}
inline __nv_bfloat16 __float2bfloat16_rn(float value) {
  return opgate::compat::ConvertScalarTo<__nv_bfloat16>(value);
}
// NOLINTEND(bugprone-reserved-identifier)
