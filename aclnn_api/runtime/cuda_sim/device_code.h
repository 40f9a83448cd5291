// The part of CUDA's device language that our kernels use, for a host compiler.
#pragma once

#include <atomic>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <source_location>

// NOLINTBEGIN(bugprone-reserved-identifier)
#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
// Only `extern __shared__` is simulated. On a local variable, this attribute does not compile.
#define __shared__ __attribute__((weak))

struct dim3 {
  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1) noexcept
      : x(width), y(height), z(depth) {}
  unsigned x, y, z;
};
// One thread of one block runs at a time.
extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace opgate::sim {

enum class Exchange : std::uint8_t { shuffle_xor, add };

void copy_vector(void* to, const void* from);
void barrier(unsigned line);
uint32_t exchange(Exchange kind, unsigned mask, uint32_t value, int lane_mask, int width);

}  // namespace opgate::sim

// Each copy checks the alignment of both sides.
struct alignas(16) uint4 {
  uint4() = default;
  uint4(const uint4& other) { opgate::sim::copy_vector(this, &other); }
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): the copy allows it
  uint4& operator=(const uint4& other) {
    opgate::sim::copy_vector(this, &other);
    return *this;
  }

  unsigned x, y, z, w;
};

inline uint4 __ldcs(const uint4* from) { return *from; }
inline void __stcs(uint4* to, const uint4& value) { *to = value; }

inline void __syncthreads(std::source_location place = std::source_location::current()) {
  opgate::sim::barrier(place.line());
}

inline float __shfl_xor_sync(unsigned mask, float value, int lane_mask, int width = 32) {
  return std::bit_cast<float>(opgate::sim::exchange(
      opgate::sim::Exchange::shuffle_xor, mask, std::bit_cast<uint32_t>(value), lane_mask, width));
}

inline unsigned __reduce_add_sync(unsigned mask, unsigned value) {
  return opgate::sim::exchange(opgate::sim::Exchange::add, mask, value, 0, 32);
}

inline float __expf(float x) { return std::exp(x); }
// As on a GPU, it gives 0 for a divisor beyond 2^126.
inline float __fdividef(float x, float y) { return std::fabs(y) > 0x1p126F ? x * 0 : x / y; }

inline void __threadfence_system() { std::atomic_signal_fence(std::memory_order_seq_cst); }
// NOLINTEND(bugprone-reserved-identifier)
