#include "aclnn_api/ops/swi_glu/arguments.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "aclnn_api/ops/swi_glu/cpu.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include "aclnn_api/runtime/cpu/silu-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opgate::acl::HWY_NAMESPACE {
namespace {

using enum SwiGluArguments::Slot;

template <class Element>
HWY_NOINLINE void gate_span(const Element* gate, const Element* up, Element* out, int64_t count,
                            bool bypass) {
  // The exponentials have a loop of their own, since a processor overlaps short chains better.
  constexpr int64_t kPairs = 16;
  std::array<Pair, kPairs> divisors;
  for (int64_t first = 0; first < count; first += kPairs * 2 * kLanes) {
    const int64_t length = std::min(kPairs * 2 * kLanes, count - first);
    Pair* divisor = divisors.data();
    for_each_pair(length, [&](int64_t j, auto part) HWY_ATTR OPGATE_INLINE_LAMBDA {
      prefetch_ahead(gate + first + j);
      const Pair x = load_pair(gate + first + j, part);
      *divisor++ = {one_plus_exp_of_minus(x.first), one_plus_exp_of_minus(x.second)};
    });
    divisor = divisors.data();
    for_each_pair(length, [&](int64_t j, auto part) HWY_ATTR OPGATE_INLINE_LAMBDA {
      prefetch_ahead(up + first + j);
      const Pair x = load_pair(gate + first + j, part);
      const Pair gated{hn::Div(x.first, divisor->first), hn::Div(x.second, divisor->second)};
      store_pair(times(gated, load_pair(up + first + j, part)), out + first + j, part, bypass);
      ++divisor;
    });
  }
}

void run_swi_glu(const SwiGluArguments& a, const CpuLaunch& launch) {
  with_float(a.dtype, [&]<class Element>(Element) {
    constexpr int64_t kBytes = 3 * sizeof(Element);
    const auto& space = a.space;
    const bool bypass = outgrows_caches(space.rows * space.columns * kBytes, launch.threads) &&
                        space.is_aligned(kOut, sizeof(Element), kVectorBytes);
    for_each_span(
        launch, space.rows, space.columns, kBytes, [&](int64_t row, int64_t first, int64_t count) {
          const auto offsets = space.offsets_of(row);
          const auto at = [&](int slot) { return space.at<Element>(offsets, slot) + first; };
          gate_span(at(kGate), at(kUp), at(kOut), count, bypass);
        });
  });
}

}  // namespace
}  // namespace opgate::acl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include "aclnn_api/runtime/cpu/dispatch.h"
OPGATE_CPU_ENTRY(swi_glu_cpu, run_swi_glu, SwiGluArguments)
#endif
