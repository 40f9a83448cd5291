#include "aclnn_api/ops/add/elements.h"
#include "aclnn_api/runtime/cuda/pieces.h"

namespace opgate::acl {
namespace {

using enum AddArguments::Slot;

struct DeviceFloats {
  using Float16 = __half;
  using BFloat16 = __nv_bfloat16;

  template <class Element>
  __device__ static float widened(Element value) {
    return widen(value);
  }
  template <class Element>
  __device__ static Element narrowed(float value) {
    return narrow<Element>(value);
  }
};

__global__ void add_any(const __grid_constant__ AddArguments a, const Cutting cutting) {
  int64_t row = 0;
  int64_t column = 0;
  if (cutting.find_own(row, column)) add_element<DeviceFloats>(a, a.space.offsets_of(row), column);
}

template <class Element>
__global__ void add_plain(const __grid_constant__ AddArguments a, const Cutting cutting,
                          float alpha) {
  int64_t row = 0;
  int64_t column = 0;
  if (!cutting.find_own(row, column)) return;
  const auto offsets = a.space.offsets_of(row);
  const Reach reach = cutting.reach_at(column);
  const auto self = Piece<Element>::load(a.space.at<Element>(offsets, kSelf) + column, reach);
  const auto other = Piece<Element>::load(a.space.at<Element>(offsets, kOther) + column, reach);
  Piece<Element>::of([&](int i) {
    return fmaf(alpha, other[i], self[i]);
  }).store(a.space.at<Element>(offsets, kOut) + column, reach);
}

}  // namespace

void add_cuda(const AddArguments& a, const CudaLaunch& launch) {
  if (!a.is_plain()) {
    const auto cutting = Cutting::by_element(a.space.rows, a.space.columns);
    launch_kernel<add_any>(launch, cutting.shape(), a, cutting);
    return;
  }
  with_float(a.promoted, [&]<class Element>(Element) {
    const auto cutting =
        Cutting::of<Element>(a.space.rows, a.space.columns, has_aligned_rows<Element>(a.space));
    launch_kernel<add_plain<Element>>(launch, cutting.shape(), a, cutting,
                                      static_cast<float>(a.alpha.real));
  });
}

}  // namespace opgate::acl
