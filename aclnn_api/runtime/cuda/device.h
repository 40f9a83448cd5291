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

// std::bit_cast, which CUDA's types do not all allow.
template <class To, class From>
__device__ To with_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof to);
  return to;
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
__device__ inline float widen_16_bits(aclDataType dtype, uint16_t bits) {
  const float as_bfloat16 = widen(with_bits<__nv_bfloat16>(bits));
  const float as_float16 = widen(with_bits<__half>(bits));
  return dtype == ACL_BF16 ? as_bfloat16 : as_float16;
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
  std::array<uint32_t, 4> words;

  // From words, a bfloat16 takes one instruction. From an array of elements it takes three.
  __device__ float operator[](int i) const {
    if constexpr (std::is_same_v<Element, float>) {
      return with_bits<float>(words[i]);
    } else if constexpr (std::is_same_v<Element, __nv_bfloat16>) {
      return with_bits<float>(i % 2 == 0 ? words[i / 2] << 16 : words[i / 2] & 0xFFFF0000);
    } else {
      return widen(with_bits<Element>(static_cast<uint16_t>(words[i / 2] >> i % 2 * 16)));
    }
  }

  __device__ static Packet rounded(const float* values) {
    std::array<Element, kPerVector<Element>> elements;
#pragma unroll
    for (int i = 0; i < kPerVector<Element>; ++i) elements[i] = narrow<Element>(values[i]);
    return with_bits<Packet>(elements);
  }

  // These need an aligned address.
  __device__ static Packet load(const Element* from) {
    const uint4 bits = *reinterpret_cast<const uint4*>(from);
    return with_bits<Packet>(bits);
  }
  __device__ void store(Element* to) const {
    *reinterpret_cast<uint4*>(to) = with_bits<uint4>(*this);
  }

  // The same for global memory that is not needed again soon, and should not fill the cache.
  __device__ static Packet load_once(const Element* from) {
    return with_bits<Packet>(__ldcs(reinterpret_cast<const uint4*>(from)));
  }
  __device__ void store_once(Element* to) const {
    __stcs(reinterpret_cast<uint4*>(to), with_bits<uint4>(*this));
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
