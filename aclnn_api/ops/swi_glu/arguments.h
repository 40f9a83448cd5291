// What a launch of SwiGlu hands to a back end's kernel.
#pragma once

#include "aclnn_api/runtime/row_space.h"

namespace opgate::acl {

struct SwiGluArguments {
  enum Slot : std::uint8_t { kGate, kUp, kOut, kSlots };

  RowSpace<kSlots> space;
  aclDataType dtype;
};

void swi_glu_cpu(const SwiGluArguments& arguments, const CpuLaunch& launch);
OPGATE_CUDA_ENTRY void swi_glu_cuda(const SwiGluArguments& arguments, const CudaLaunch& launch);

}  // namespace opgate::acl
