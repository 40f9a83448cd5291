// A group of threads shares a row: part of a warp for a short one, a whole block for a long one.
// The row is read twice, the second time from the cache.
#include <bit>

#include "aclnn_api/ops/rms_norm/arguments.h"
#include "aclnn_api/runtime/cuda/pieces.h"

namespace opgate::acl {
namespace {

using enum RmsNormArguments::Slot;
using WarpSums = std::array<float, kBlockThreads / kWarp>;

// All threads of the block call it. Those of a group get the same bits.
__device__ float sum_over_group(float value, int group) {
  for (int distance = std::min(group, int{kWarp}) / 2; distance > 0; distance /= 2)
    value += __shfl_xor_sync(kWholeWarp, value, distance);
  if (group <= kWarp) return value;
  auto& sums = shared_memory<WarpSums>();
  if (threadIdx.x % kWarp == 0) sums[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = 0;
  for (int warp = 0; warp < group / kWarp; ++warp) value += sums[warp];
  return value;
}

template <class Element, class Gamma, bool HasResidual>
__global__ void __launch_bounds__(kBlockThreads)
    rms_norm(const __grid_constant__ RmsNormArguments a, const Cutting cutting, int group) {
  using Values = Piece<Element>;
  constexpr int kCount = kPerVector<Element>;
  const auto& space = a.space;
  const int64_t row = int64_t{blockIdx.x} * (blockDim.x / group) + threadIdx.x / group;
  const int64_t columns = row < space.rows ? space.columns : 0;
  const int first = static_cast<int>(threadIdx.x % group) * kCount;
  const auto offsets = space.offsets_of(std::min(row, space.rows - 1));
  const auto input = [&](int64_t j, const Reach& reach) {
    const Values x = Values::load(space.at<Element>(offsets, kX) + j, reach);
    const Values residual =
        HasResidual ? Values::load(space.at<Element>(offsets, kResidual) + j, reach) : x;
    return [=](int i) { return HasResidual ? x[i] + residual[i] : x[i]; };
  };

  float squares = 0;
  for (int64_t j = first; j < columns; j += int64_t{group} * kCount) {
    const auto value = input(j, cutting.reach_at(j));
#pragma unroll
    for (int i = 0; i < kCount; ++i) squares = fmaf(value(i), value(i), squares);
  }
  const float rstd =
      1 / sqrtf(sum_over_group(squares, group) / static_cast<float>(space.columns) + a.epsilon);
  if (first == 0 && columns > 0 && space.data[kRstd] != nullptr)
    *space.at<float>(offsets, kRstd) = rstd;

  for (int64_t j = first; j < columns; j += int64_t{group} * kCount) {
    const Reach reach = cutting.reach_at(j);
    const auto value = input(j, reach);
    const auto gamma = Piece<Gamma, kCount>::load(static_cast<const Gamma*>(a.gamma) + j, reach);
    Values::of([&](int i) {
      return value(i) * rstd * (gamma[i] + a.gamma_offset);
    }).store(space.at<Element>(offsets, kY) + j, reach);
    if (HasResidual && space.data[kSum] != nullptr)
      Values::of(value).store(space.at<Element>(offsets, kSum) + j, reach);
  }
}

template <class Element, class Gamma, bool HasResidual>
void launch_norm(const RmsNormArguments& a, const CudaLaunch& launch) {
  const auto cutting =
      Cutting::of<Element>(a.space.rows, a.space.columns,
                           has_aligned_rows<Element>(a.space, kRstd) && are_aligned(a.gamma));
  const int64_t group =
      std::min<int64_t>(std::bit_ceil(static_cast<uint64_t>(cutting.pieces)), kBlockThreads);
  const int64_t warps =
      std::min<int64_t>(blocks_for(a.space.rows * group, kWarp), kBlockThreads / kWarp);
  const auto threads = static_cast<unsigned>(group > kWarp ? group : warps * kWarp);
  launch_kernel<rms_norm<Element, Gamma, HasResidual>>(
      launch, {blocks_for(a.space.rows, threads / group), threads, sizeof(WarpSums)}, a, cutting,
      static_cast<int>(group));
}

}  // namespace

void rms_norm_cuda(const RmsNormArguments& a, const CudaLaunch& launch) {
  with_float(a.dtype, [&]<class Element>(Element) {
    auto chosen = launch_norm<Element, Element, false>;
    if (a.gamma_dtype == ACL_FLOAT) chosen = launch_norm<Element, float, false>;
    if (a.space.data[kResidual] != nullptr) chosen = launch_norm<Element, Element, true>;
    chosen(a, launch);
  });
}

}  // namespace opgate::acl
