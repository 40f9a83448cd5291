// What a launch of any of the RMS norms hands to a back end's kernel.
#pragma once

#include "aclnn_api/runtime/row_space.h"

namespace opgate::acl {

struct RmsNormArguments {
  // The residual, the sum and rstd may be absent. An output may be an input too.
  enum Slot : std::uint8_t { kX, kResidual, kY, kSum, kRstd, kSlots };

  RowSpace<kSlots> space;
  const void* gamma;
  aclDataType dtype, gamma_dtype;
  float epsilon;
  float gamma_offset;  // -0 for none, which keeps the sign of a zero
};

void rms_norm_cpu(const RmsNormArguments& arguments, const CpuLaunch& launch);
OPGATE_CUDA_ENTRY void rms_norm_cuda(const RmsNormArguments& arguments, const CudaLaunch& launch);

}  // namespace opgate::acl
