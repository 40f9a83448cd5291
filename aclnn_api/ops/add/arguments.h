// What a launch of Add hands to a back end's kernel.
#pragma once

#include "aclnn_api/runtime/row_space.h"

namespace opgate::acl {

// Any value of any dtype. An integer is in all three members that can hold it.
struct Number {
  int64_t whole;
  double real, imaginary;
};

struct AddArguments {
  enum Slot : std::uint8_t { kSelf, kOther, kOut, kSlots };

  // One float dtype and dense rows, which kernels take a vector at a time.
  bool is_plain() const {
    const bool is_float = promoted == ACL_FLOAT || promoted == ACL_FLOAT16 || promoted == ACL_BF16;
    return is_float && dtypes == std::array{promoted, promoted, promoted} &&
           steps == RowSpace<kSlots>::Offsets{1, 1, 1};
  }

  RowSpace<kSlots> space;
  RowSpace<kSlots>::Offsets steps;  // between columns
  std::array<aclDataType, kSlots> dtypes;
  aclDataType promoted;
  Number alpha;
};

void add_cpu(const AddArguments& arguments, const CpuLaunch& launch);
// The part of that which takes any dtypes and strides.
void add_elements_cpu(const AddArguments& arguments, const CpuLaunch& launch);
OPGATE_CUDA_ENTRY void add_cuda(const AddArguments& arguments, const CudaLaunch& launch);

}  // namespace opgate::acl
