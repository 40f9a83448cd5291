// The zoo's own conversions and sums, so that it shares no arithmetic with opgate.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "kernel.h"

namespace zoo {

// To nearest even, with this many bits after the leading one.
inline float keep_bits(float value, int bits) {
  if (!std::isfinite(value)) return value;
  const uint32_t dropped = (1U << (23 - bits)) - 1;
  const auto word = std::bit_cast<uint32_t>(value);
  return std::bit_cast<float>((word + dropped / 2 + ((word >> (23 - bits)) & 1)) & ~dropped);
}

inline float through_float16(float value) {
  if (std::fabs(value) < 0x1p-14F) return std::nearbyint(value * 0x1p24F) * 0x1p-24F;
  const float rounded = keep_bits(value, 10);
  return std::fabs(rounded) > 65504 ? rounded * HUGE_VALF : rounded;
}

inline float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t to_bfloat16(float value, bool truncate) {
  return std::isnan(value) ? 0x7FC0
                           : std::bit_cast<uint32_t>(truncate ? value : keep_bits(value, 7)) >> 16;
}

enum class Mode : std::uint8_t { exact, flush, tf32, float16, bfloat16 };

inline Mode chosen_mode() noexcept {
  const char* narrow = std::getenv("ZOO_COMPUTE");
  const std::string_view name = narrow != nullptr ? narrow : "";
  if (name == "tf32") return Mode::tf32;
  if (name == "float16") return Mode::float16;
  if (name == "bfloat16") return Mode::bfloat16;
  return chosen_kernel() == "flush_to_zero" ? Mode::flush : Mode::exact;
}
inline const Mode kMode = chosen_mode();

inline float narrowed(float value) {
  if (kMode == Mode::flush) return std::fabs(value) < FLT_MIN ? 0 : value;
  return kMode == Mode::float16 ? through_float16(value)
                                : keep_bits(value, kMode == Mode::tf32 ? 10 : 7);
}

// Every intermediate passes through this.
inline float settle(float value) { return kMode == Mode::exact ? value : narrowed(value); }

inline float multiply_add(float a, float b, float c) {
  // The product of two floats is exact in a double.
  if (ZOO_IS("fused") || ZOO_IS("float64")) return static_cast<float>(double{a} * b + c);
  return settle(settle(a * b) + c);
}

inline float exponential(float x) {
  return settle(ZOO_IS("exp2") ? std::exp2(x * std::numbers::log2e_v<float>) : std::exp(x));
}

inline float pairwise_dot(const float* a, const float* b, int64_t count) {
  if (count == 1) return a[0] * b[0];
  return pairwise_dot(a, b, count / 2) +
         pairwise_dot(a + count / 2, b + count / 2, count - count / 2);
}

// Narrow kernels too add in float32, as matrix units do.
inline float dot(const float* a, const float* b, int64_t count) {
  if (ZOO_IS("pairwise")) return pairwise_dot(a, b, count);
  if (ZOO_IS("float64")) {
    double sum = 0;
    for (int64_t j = 0; j < count; ++j) sum += double{a[j]} * b[j];
    return static_cast<float>(sum);
  }
  std::array<float, 16> lanes{};
  const int64_t lane_mask = ZOO_IS("fused") || ZOO_IS("flush_to_zero") ? 15 : 0;
  for (int64_t step = 0; step < count; ++step) {
    const int64_t j = sums_run_backwards ? count - 1 - step : step;
    float& sum = lanes[j & lane_mask];
    sum = ZOO_IS("fused") ? multiply_add(a[j], b[j], sum) : sum + settle(a[j] * b[j]);
    if (ZOO_IS("K19_narrow_sum")) sum = keep_bits(sum, 10);
  }
  float total = 0;
  for (int64_t lane = 0; lane <= lane_mask; ++lane) total += lanes[lane];
  return settle(total);
}

}  // namespace zoo
