// What a launch of a copy between two layouts hands to a back end's kernel.
#pragma once

#include "aclnn_api/runtime/row_space.h"

namespace opgate::acl {

struct StridedCopyArguments {
  RowSpace<2> space;
  RowSpace<2>::Offsets steps;  // between columns
  int element_bytes;           // 1, 2 or 4
  int from;                    // which of the two tensors is read

  template <class Bits>
  OPGATE_HOST_DEVICE void copy(const RowSpace<2>::Offsets& row, int64_t column) const {
    Bits* const first = space.at<Bits>(row, 0) + column * steps[0];
    Bits* const second = space.at<Bits>(row, 1) + column * steps[1];
    *(from == 0 ? second : first) = *(from == 0 ? first : second);
  }
};

void strided_copy_cpu(const StridedCopyArguments& arguments, const CpuLaunch& launch);
OPGATE_CUDA_ENTRY void strided_copy_cuda(const StridedCopyArguments& arguments,
                                         const CudaLaunch& launch);

}  // namespace opgate::acl
