// The window of a few channels stays in registers across a sequence's tokens. It is read before any
// of the state is written.
#include "aclnn_api/ops/causal_conv1d_update/arguments.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "aclnn_api/ops/causal_conv1d_update/cpu.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include "aclnn_api/runtime/cpu/silu-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opgate::acl::HWY_NAMESPACE {
namespace {

// A state whose channels are not dense goes through a small buffer.
template <bool IsDense, class Element, class Part>
HWY_INLINE Pair load_state(const Element* from, int64_t stride, Part part) {
  if constexpr (IsDense) {
    prefetch_ahead<1024>(from);
    return load_pair(from, part);
  }
  std::array<Element, 2 * kLanes> dense{};
  for (int64_t j = 0; j < count_of(part); ++j) dense[j] = from[j * stride];
  return load_pair(dense.data(), Whole());
}

template <bool IsDense, class Element, class Part>
HWY_INLINE void store_state(Pair values, Element* to, int64_t stride, Part part) {
  if constexpr (IsDense) {
    store_unchanged_pair(values, to, part);
  } else {
    std::array<Element, 2 * kLanes> dense;
    store_pair(values, dense.data(), Whole());
    for (int64_t j = 0; j < count_of(part); ++j) to[j * stride] = dense[j];
  }
}

// The window always has four places, the newest last. A shorter filter leaves the first at zero.
template <class Element, bool IsDense>
HWY_NOINLINE void update_span(const ConvArguments& a, int64_t b, int64_t first, int64_t count,
                              bool bypass) {
  constexpr int kTaps = ConvArguments::kMaxTaps;
  const ConvArguments::Sequence sequence = a.sequence(b);
  const int64_t length = sequence.length;
  if (length == 0) return;
  const Element* const x = a.x.at<Element>(sequence.first_token) + first;
  Element* const y = a.y.at<Element>(sequence.first_token) + first;
  const int64_t x_pitch = a.x.strides[0];
  const int64_t y_pitch = a.y.strides[0];
  if (sequence.is_skipped) {
    for (int64_t t = 0; t < length; ++t) std::fill_n(y + t * y_pitch, count, Element());
    return;
  }
  const int unused = kTaps - a.taps;
  const bool has_silu = a.has_silu;
  const Element* const weights = a.weight.at<Element>() + first;
  const Element* const bias =
      a.bias != nullptr ? static_cast<const Element*>(a.bias) + first : nullptr;
  auto* const state = a.state.at<Element>(sequence.row, 0, first);
  const int64_t weight_pitch = a.weight.strides[0];
  const int64_t pitch = a.state.strides[1];
  const int64_t stride = IsDense ? 1 : a.state.strides[2];

  for_each_pair(count, [&](int64_t j, auto part) HWY_ATTR OPGATE_INLINE_LAMBDA {
    Element* const own = state + j * stride;
    std::array<Pair, kTaps> weight;
    std::array<Pair, kTaps - 1> window;
    HWY_UNROLL(4)
    for (int i = 0; i < kTaps; ++i)
      weight[i] = i < unused ? both(0) : load_pair(weights + (i - unused) * weight_pitch + j, part);
    HWY_UNROLL(3)
    for (int i = 0; i < kTaps - 1; ++i)
      window[i] = i < unused ? both(0)
                             : load_state<IsDense>(own + (sequence.offset + i - unused) * pitch,
                                                   stride, part);
    const Pair start = bias != nullptr ? load_pair(bias + j, part) : both(0);
    HWY_UNROLL(2)
    for (int i = 1; i < kTaps - 1; ++i) {
      if (i > unused) store_state<IsDense>(window[i], own + (i - unused - 1) * pitch, stride, part);
    }
    for (int64_t t = 0; t < length; ++t) {
      prefetch_ahead<1024>(x + t * x_pitch + j);
      const Pair newest = load_pair(x + t * x_pitch + j, part);
      Pair sum = start;
      HWY_UNROLL(3)
      for (int i = 0; i < kTaps - 1; ++i) sum = plus_product(sum, weight[i], window[i]);
      sum = plus_product(sum, weight[kTaps - 1], newest);
      store_state<IsDense>(newest, own + (kTaps - 2 - unused + t) * pitch, stride, part);
      store_pair(has_silu ? silu(sum) : sum, y + t * y_pitch + j, part, bypass);
      window = {unused > 0 ? both(0) : window[1], unused > 1 ? both(0) : window[2], newest};
    }
  });
}

void run_causal_conv1d_update(const ConvArguments& a, const CpuLaunch& launch) {
  if (const IndexFault fault = a.first_fault(); fault.rule != 0)
    refuse(ACL_ERROR_RT_AICORE_EXCEPTION, ConvArguments::describe(fault));
  with_float(a.dtype, [&]<class Element>(Element) {
    constexpr int64_t kBytes = sizeof(Element);
    const int64_t channel_bytes =
        (2 * a.taps - 3 + 3 * hwy::DivCeil(a.tokens, a.sequences)) * kBytes;
    const bool bypass =
        outgrows_caches(a.sequences * a.channels * channel_bytes, launch.threads) &&
        (reinterpret_cast<std::uintptr_t>(a.y.data) | a.y.strides[0] * kBytes) % kVectorBytes == 0;
    const auto update =
        a.state.strides[2] == 1 ? update_span<Element, true> : update_span<Element, false>;
    for_each_span(
        launch, a.sequences, a.channels, channel_bytes,
        [&](int64_t b, int64_t first, int64_t count) { update(a, b, first, count, bypass); });
  });
}

}  // namespace
}  // namespace opgate::acl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include "aclnn_api/runtime/cpu/dispatch.h"
OPGATE_CPU_ENTRY(causal_conv1d_update_cpu, run_causal_conv1d_update, ConvArguments)
#endif
