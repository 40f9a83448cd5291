// A thread keeps the window of a few channels in registers across a sequence's tokens. It reads all
// of that before it writes any of the state.
#include <cassert>

#include "aclnn_api/ops/causal_conv1d_update/arguments.h"
#include "aclnn_api/runtime/cuda/pieces.h"

namespace opgate::acl {
namespace {

template <class Element, int Taps>
__global__ void update(const __grid_constant__ ConvArguments a, const Cutting cutting,
                       bool is_state_aligned, const CudaLaunch launch, DescribeFault describe) {
  using Values = Piece<Element>;
  int64_t b = 0;
  int64_t channel = 0;
  if (!cutting.find_own(b, channel)) return;
  const ConvArguments::Sequence sequence = a.sequence(b);
  if (sequence.fault.rule != 0) {
    if (channel == 0) record_fault(launch, describe, a.first_fault());
    assert((channel > 0 || !launch.asserts) &&
           "a convolution's start, accepted count or cache index is out of range");
    return;
  }
  const Reach reach = cutting.reach_at(channel);
  const int64_t end = sequence.first_token + sequence.length;
  if (sequence.is_skipped || sequence.length == 0) {
    for (int64_t t = sequence.first_token; t < end; ++t)
      Values{}.store(a.y.at<Element>(t) + channel, reach);
    return;
  }

  const Reach in_state{reach.count, is_state_aligned && reach.count == cutting.per_piece,
                       a.state.strides[2]};
  auto* state = a.state.at<Element>(sequence.row, 0, channel);
  const int64_t pitch = a.state.strides[1];
  std::array<Values, Taps> weight;
  std::array<Values, Taps> window;
  window[Taps - 1] = Values::load(a.x.at<Element>(sequence.first_token) + channel, reach);
#pragma unroll
  for (int i = 0; i < Taps - 1; ++i)
    window[i] = Values::load(state + (sequence.offset + i) * pitch, in_state);
#pragma unroll
  for (int i = 0; i < Taps; ++i) weight[i] = Values::load(a.weight.at<Element>(i) + channel, reach);
  const Values bias = a.bias != nullptr
                          ? Values::load(static_cast<const Element*>(a.bias) + channel, reach)
                          : Values{};
#pragma unroll
  for (int i = 1; i < Taps - 1; ++i, state += pitch) window[i].store(state, in_state);

  for (int64_t t = sequence.first_token; t < end; ++t, state += pitch) {
    window[Taps - 1].store(state, in_state);
    Values::of([&](int c) {
      float sum = bias[c];
#pragma unroll
      for (int i = 0; i < Taps; ++i) sum = fmaf(weight[i][c], window[i][c], sum);
      return a.has_silu ? silu(sum) : sum;
    }).store(a.y.at<Element>(t) + channel, reach);
#pragma unroll
    for (int i = 1; i < Taps; ++i) window[i - 1] = window[i];
    if (t + 1 < end) window[Taps - 1] = Values::load(a.x.at<Element>(t + 1) + channel, reach);
  }
}

template <class Element, int Taps = 2>
void launch_update(const ConvArguments& a, const CudaLaunch& launch) {
  if constexpr (Taps < ConvArguments::kMaxTaps) {
    if (a.taps > Taps) return launch_update<Element, Taps + 1>(a, launch);
  }
  constexpr int64_t kBytes = sizeof(Element);
  const auto& strides = a.state.strides;
  const int64_t pitches = a.x.strides[0] | a.y.strides[0] | a.weight.strides[0];
  const auto cutting = Cutting::of<Element>(
      a.sequences, a.channels,
      are_aligned(a.x.data, a.y.data, a.weight.data, a.bias, pitches * kBytes));
  const bool is_state_aligned =
      strides[2] == 1 && are_aligned(a.state.data, (strides[0] | strides[1]) * kBytes);
  launch_kernel<update<Element, Taps>>(launch, cutting.shape(), a, cutting, is_state_aligned,
                                       launch, &ConvArguments::describe);
}

}  // namespace

void causal_conv1d_update_cuda(const ConvArguments& a, const CudaLaunch& launch) {
  with_float(a.dtype, [&]<class Element>(Element) { launch_update<Element>(a, launch); });
}

}  // namespace opgate::acl
