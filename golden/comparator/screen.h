// The comparator's vectorised first look. It clears the elements that surely pass and lists the
// others for the exact rules, so it can cost time but cannot change a verdict.
#pragma once

#include <cstdint>
#include <span>

#include "core/dtype.h"

namespace opgate::screen {

// A cleared element is 1 / kMargin of the way to a limit at most, whatever float32 rounds off.
inline constexpr double kMargin = 1.0001;

// Clears a bfloat16 or float16 element that is the correctly rounded golden. Both functions write
// the other indices to `suspects`, which has room for all, and return how many there are.
int64_t narrow(DType dtype, const void* actual, std::span<const double> golden, uint32_t* suspects);

struct Float32Limits {
  float rtol, atol;
  float relative_floor;
  std::span<const float> ceilings;  // per element, and repeating; finite
};

// The largest errors among cleared elements.
struct Maxima {
  float absolute = 0;
  float relative = 0;
};

// Clears an element whose distance from the rounded golden is within the tolerance and its ceiling.
int64_t float32(const float* actual, std::span<const double> golden, const Float32Limits& limits,
                Maxima& maxima, uint32_t* suspects);

}  // namespace opgate::screen
