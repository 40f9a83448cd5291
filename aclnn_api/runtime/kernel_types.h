// What a launch hands to a kernel, and what the kernel hands back. Both host and GPU code use it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "acl/acl_base.h"

#ifdef __CUDACC__
#define OPGATE_HOST_DEVICE __host__ __device__
#else
#define OPGATE_HOST_DEVICE
#endif

// Marks an operator's entry in cuda.cu. A build without CUDA lacks it, and never calls it.
#define OPGATE_CUDA_ENTRY __attribute__((weak, visibility("hidden")))

namespace opgate::acl {

struct CpuLaunch;
struct CudaLaunch;

// Calls body(Element()) with the unsigned integer of that size.
template <class Body>
void with_bits_of_size(int bytes, const Body& body) {
  if (bytes == 1) {
    body(uint8_t());
  } else if (bytes == 2) {
    body(uint16_t());
  } else {
    body(uint32_t());
  }
}

// Calls body(Element()) with a back end's type for float32, float16 or bfloat16.
template <class Float16, class BFloat16, class Body>
void with_float_among(aclDataType dtype, const Body& body) {
  if (dtype == ACL_BF16) {
    body(BFloat16());
  } else if (dtype == ACL_FLOAT16) {
    body(Float16());
  } else {
    body(float());
  }
}

// Strides count elements; data is null for an absent optional.
template <std::size_t Rank>
struct Strided {
  void* data = nullptr;
  std::array<int64_t, Rank> strides{};

  template <class Element, class... Index>
  OPGATE_HOST_DEVICE Element* at(Index... index) const {
    int64_t offset = 0;
    std::size_t axis = 0;
    ((offset += index * strides[axis++]), ...);
    return static_cast<Element*>(data) + offset;
  }
};

// An index value that breaks a rule. Index values are data, so only a kernel sees them.
struct IndexFault {
  int rule = 0;  // the operator's own number; 0 for no fault
  int64_t place = 0, value = 0, limit = 0;
};
using DescribeFault = std::string (*)(const IndexFault&);

}  // namespace opgate::acl
