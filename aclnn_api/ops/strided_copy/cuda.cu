#include "aclnn_api/ops/strided_copy/arguments.h"
#include "aclnn_api/runtime/cuda/pieces.h"

namespace opgate::acl {
namespace {

template <class Bits>
__global__ void strided_copy(const __grid_constant__ StridedCopyArguments a,
                             const Cutting cutting) {
  int64_t row = 0;
  int64_t column = 0;
  if (cutting.find_own(row, column)) a.copy<Bits>(a.space.offsets_of(row), column);
}

}  // namespace

void strided_copy_cuda(const StridedCopyArguments& a, const CudaLaunch& launch) {
  const auto cutting = Cutting::by_element(a.space.rows, a.space.columns);
  with_bits_of_size(a.element_bytes, [&]<class Bits>(Bits) {
    launch_kernel<strided_copy<Bits>>(launch, cutting.shape(), a, cutting);
  });
}

}  // namespace opgate::acl
