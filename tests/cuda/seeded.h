// What the faults that CMakeLists.txt writes into the kernel need.
#pragma once

#include <cuda_runtime.h>

#include <cstdlib>
#include <string_view>

#define SEEDED(name)                            \
  [] {                                          \
    static const bool is_on = is_seeded(#name); \
    return is_on;                               \
  }()

inline bool is_seeded(std::string_view name) {
  const char* fault = std::getenv("SEEDED_FAULT");
  return fault != nullptr && name == fault;
}

inline float sum_at_half_width(float value, int lanes) {
  for (int distance = lanes / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(~0U, value, distance, lanes / 2);
  return value;
}
