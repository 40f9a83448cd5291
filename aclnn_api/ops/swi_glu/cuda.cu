#include "aclnn_api/ops/swi_glu/arguments.h"
#include "aclnn_api/runtime/cuda/pieces.h"

namespace opgate::acl {
namespace {

using enum SwiGluArguments::Slot;

template <class Element>
__global__ void swi_glu(const __grid_constant__ SwiGluArguments a, const Cutting cutting) {
  int64_t row = 0;
  int64_t column = 0;
  if (!cutting.find_own(row, column)) return;
  const auto offsets = a.space.offsets_of(row);
  const Reach reach = cutting.reach_at(column);
  const auto gate = Piece<Element>::load(a.space.at<Element>(offsets, kGate) + column, reach);
  const auto up = Piece<Element>::load(a.space.at<Element>(offsets, kUp) + column, reach);
  Piece<Element>::of([&](int i) {
    return silu(gate[i]) * up[i];
  }).store(a.space.at<Element>(offsets, kOut) + column, reach);
}

}  // namespace

void swi_glu_cuda(const SwiGluArguments& a, const CudaLaunch& launch) {
  with_float(a.dtype, [&]<class Element>(Element) {
    const auto cutting =
        Cutting::of<Element>(a.space.rows, a.space.columns, has_aligned_rows<Element>(a.space));
    launch_kernel<swi_glu<Element>>(launch, cutting.shape(), a, cutting);
  });
}

}  // namespace opgate::acl
