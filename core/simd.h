// The vectorised loops behind sources. Their results are the same on every instruction set.
#pragma once

#include <cstdint>

#include "core/dtype.h"

namespace opgate::simd {

void widen(DType dtype, const void* from, int64_t count, double* to);

struct Uniform {
  uint64_t key;
  float middle, half_width;
  float low, high;  // values of the dtype
};

// The values for counters first, first + 1 and so on, which must not pass 2^32. The dtype is
// bfloat16, float16 or float32.
void fill_uniform(DType dtype, const Uniform& uniform, uint32_t first, int64_t count, void* out);

}  // namespace opgate::simd
