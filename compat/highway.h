// Highway's scalar conversions, also for releases before 1.3, which lack them or truncate.
#pragma once

#include <hwy/base.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <type_traits>

namespace opgate::compat {

#ifndef OPGATE_OLD_HIGHWAY

using hwy::ConvertScalarTo;

#else

inline float widen_float16(uint16_t bits) {
  const uint32_t sign = uint32_t{bits & 0x8000U} << 16;
  const uint32_t size = bits & 0x7FFFU;
  if (size < 0x400) return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(size * 0x1p-24F));
  const uint32_t bias = size < 0x7C00 ? 127 - 15 : 255 - 31;
  return std::bit_cast<float>(sign | ((size << 13) + (bias << 23)));
}

// Ties go to even. In integers, so that the thread's rounding mode has no say.
inline uint32_t shift_right_rounding(uint32_t bits, uint32_t places) {
  return (bits + (1U << (places - 1)) - 1 + ((bits >> places) & 1)) >> places;
}

inline uint16_t narrow_to_float16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000;
  const uint32_t size = bits & 0x7FFFFFFF;
  const uint32_t exponent = size >> 23;
  if (size > 0x7F800000) return sign | 0x7FFF;
  if (exponent > 127 - 15)
    return sign | std::min(shift_right_rounding(size - ((127 - 15) << 23), 13), 0x7C00U);
  return sign | shift_right_rounding((size & 0x7FFFFF) | 0x800000, std::min(126 - exponent, 25U));
}

inline uint16_t narrow_to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits & 0x7FFFFFFF) > 0x7F800000 ? (bits >> 16) | 0x40 : shift_right_rounding(bits, 16);
}

// A double reaches 16 bits through float, so it must be exact in float.
template <class To, class From>
To ConvertScalarTo(From value) {
  if constexpr (std::is_same_v<From, hwy::float16_t>) {
    return ConvertScalarTo<To>(widen_float16(std::bit_cast<uint16_t>(value)));
  } else if constexpr (std::is_same_v<From, hwy::bfloat16_t>) {
    return ConvertScalarTo<To>(hwy::F32FromBF16(value));
  } else if constexpr (std::is_same_v<To, hwy::float16_t>) {
    return std::bit_cast<To>(narrow_to_float16(static_cast<float>(value)));
  } else if constexpr (std::is_same_v<To, hwy::bfloat16_t>) {
    return std::bit_cast<To>(narrow_to_bfloat16(static_cast<float>(value)));
  } else {
    return static_cast<To>(value);
  }
}

#endif

}  // namespace opgate::compat
