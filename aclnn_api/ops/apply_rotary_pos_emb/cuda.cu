// A thread turns a piece and its partners, so no thread reads what another writes.
#include "aclnn_api/ops/apply_rotary_pos_emb/arguments.h"
#include "aclnn_api/runtime/cuda/pieces.h"

namespace opgate::acl {
namespace {

using enum RotaryArguments::Slot;

// The cutting's rows are the groups of channels of each head of each token.
template <class Element, bool PairsNeighbours>
__global__ void rotate(const __grid_constant__ RotaryArguments a, const Cutting cutting,
                       int groups) {
  using Values = Piece<Element>;
  int64_t row = 0;
  int64_t column = 0;
  if (!cutting.find_own(row, column)) return;
  const Reach reach = cutting.reach_at(column);
  if (groups == 2) {
    column += row % 2 * 2 * a.distance;
    row /= 2;
  }
  const int64_t token = quotient(row, a.heads[0] + a.heads[1]);
  const int64_t head = row - token * (a.heads[0] + a.heads[1]);
  const auto offsets = a.space.offsets_of(token);
  Element* const x =
      column + (head < a.heads[0]
                    ? a.space.at<Element>(offsets, kQuery) + head * a.head_strides[0]
                    : a.space.at<Element>(offsets, kKey) + (head - a.heads[0]) * a.head_strides[1]);
  const Element* const cosines = a.space.at<Element>(offsets, kCos) + column;
  const Element* const sines = a.space.at<Element>(offsets, kSin) + column;

  const Values front = Values::load(x, reach);
  const Values cos = Values::load(cosines, reach);
  const Values sin = Values::load(sines, reach);
  if constexpr (PairsNeighbours) {
    Values::of([&](int i) {
      return fmaf(i % 2 == 0 ? -front[i ^ 1] : front[i ^ 1], sin[i], front[i] * cos[i]);
    }).store(x, reach);
  } else {
    const Values back = Values::load(x + a.distance, reach);
    const Values back_cos = Values::load(cosines + a.distance, reach);
    const Values back_sin = Values::load(sines + a.distance, reach);
    Values::of([&](int i) { return fmaf(-back[i], sin[i], front[i] * cos[i]); }).store(x, reach);
    Values::of([&](int i) {
      return fmaf(front[i], back_sin[i], back[i] * back_cos[i]);
    }).store(x + a.distance, reach);
  }
}

}  // namespace

void apply_rotary_pos_emb_cuda(const RotaryArguments& a, const CudaLaunch& launch) {
  with_float(a.dtype, [&]<class Element>(Element) {
    constexpr int64_t kBytes = sizeof(Element);
    const int64_t heads = a.space.rows * (a.heads[0] + a.heads[1]);
    const bool is_aligned = has_aligned_rows<Element>(a.space) &&
                            are_aligned(a.head_strides[0] * kBytes, a.head_strides[1] * kBytes);
    if (a.distance == 1) {
      const auto cutting = Cutting::of<Element>(heads, a.space.columns, is_aligned);
      launch_kernel<rotate<Element, true>>(launch, cutting.shape(), a, cutting, 1);
    } else {
      const auto groups = static_cast<int>(a.space.columns / (2 * a.distance));
      const auto cutting = Cutting::of<Element>(heads * groups, a.distance,
                                                is_aligned && are_aligned(a.distance * kBytes));
      launch_kernel<rotate<Element, false>>(launch, cutting.shape(), a, cutting, groups);
    }
  });
}

}  // namespace opgate::acl
