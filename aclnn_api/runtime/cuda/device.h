// What the GPU kernels share.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <array>
#include <cstring>
#include <type_traits>

#include "aclnn_api/runtime/cuda/cuda_backend.h"

// NOLINTNEXTLINE(modernize-avoid-c-arrays): CUDA's way to name the memory that a launch asks for
extern __shared__ uint4 opgate_shared_memory[];

namespace opgate::acl {

inline constexpr int kWarp = 32;
inline constexpr unsigned kWholeWarp = 0xFFFFFFFF;
inline constexpr int kVectorBytes = sizeof(uint4);
template <class Element>
inline constexpr int kPerVector = kVectorBytes / sizeof(Element);

template <class Content>
__device__ Content& shared_memory() {
  return *reinterpret_cast<Content*>(opgate_shared_memory);
}

template <class Element>
__device__ float widen(Element value) {
  if constexpr (std::is_same_v<Element, __nv_bfloat16>) {
    return __bfloat162float(value);
  } else if constexpr (std::is_same_v<Element, __half>) {
    return __half2float(value);
  } else {
    return value;
  }
}

// To nearest even.
template <class Element>
__device__ Element narrow(float value) {
  if constexpr (std::is_same_v<Element, __nv_bfloat16>) {
    return __float2bfloat16_rn(value);
  } else if constexpr (std::is_same_v<Element, __half>) {
    return __float2half_rn(value);
  } else {
    return value;
  }
}

// For a 16-bit operand so small that its dtype is not worth a kernel of its own.
__device__ inline float read_16_bits(aclDataType dtype, const uint16_t* place) {
  return dtype == ACL_BF16 ? widen(*reinterpret_cast<const __nv_bfloat16*>(place))
                           : widen(*reinterpret_cast<const __half*>(place));
}

__device__ inline void write_16_bits(aclDataType dtype, uint16_t* place, float value) {
  if (dtype == ACL_BF16) {
    *reinterpret_cast<__nv_bfloat16*>(place) = narrow<__nv_bfloat16>(value);
  } else {
    *reinterpret_cast<__half*>(place) = narrow<__half>(value);
  }
}

// The elements of one 16-byte access.
template <class Element>
struct Packet {
  std::array<Element, kPerVector<Element>> elements;

  // These two need an aligned address.
  __device__ static Packet load(const Element* from) {
    const uint4 bits = *reinterpret_cast<const uint4*>(from);
    Packet packet;
    memcpy(static_cast<void*>(&packet), &bits, sizeof bits);
    return packet;
  }

  __device__ void store(Element* to) const {
    uint4 bits;
    memcpy(static_cast<void*>(&bits), this, sizeof bits);
    *reinterpret_cast<uint4*>(to) = bits;
  }
};

// Over each aligned group of Lanes threads, which all get the same bits. The whole warp calls it.
template <int Lanes>
__device__ float sum_over_lanes(float value) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(kWholeWarp, value, distance, Lanes);
  return value;
}

// Keeps a stream's first fault. All threads of one launch must give the same, so they need no lock.
__device__ inline void record_fault(const CudaLaunch& launch, DescribeFault describe,
                                    const IndexFault& fault) {
  volatile DescribeFault& raised = launch.faults->describe;
  if (raised != nullptr) return;
  launch.faults->fault = fault;
  __threadfence_system();
  raised = describe;
  __threadfence_system();
}

}  // namespace opgate::acl
