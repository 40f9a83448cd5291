#include "aclnn_api/ops/add/arguments.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "aclnn_api/ops/add/cpu.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include "aclnn_api/runtime/cpu/pairs-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opgate::acl::HWY_NAMESPACE {
namespace {

using enum AddArguments::Slot;

template <class Element>
HWY_NOINLINE void add_span(const Element* self, const Element* other, Element* out, int64_t count,
                           float alpha, bool bypass) {
  const Pair factor = both(alpha);
  for_each_pair(count, [&](int64_t j, auto part) HWY_ATTR OPGATE_INLINE_LAMBDA {
    store_pair(plus_product(load_pair(self + j, part), factor, load_pair(other + j, part)), out + j,
               part, bypass);
  });
}

void run_add(const AddArguments& a, const CpuLaunch& launch) {
  const auto& space = a.space;
  // Both ways must round alike, so that a layout cannot change the bits.
  if (!a.is_plain() || (HWY_NATIVE_FMA == 0 && a.alpha.real != 1)) {
    add_elements_cpu(a, launch);
    return;
  }
  with_float(a.promoted, [&]<class Element>(Element) {
    constexpr int64_t kBytes = 3 * sizeof(Element);
    const bool bypass = outgrows_caches(space.rows * space.columns * kBytes, launch.threads) &&
                        space.data[kOut] != space.data[kSelf] &&
                        space.is_aligned(kOut, sizeof(Element), kVectorBytes);
    for_each_span(
        launch, space.rows, space.columns, kBytes, [&](int64_t row, int64_t first, int64_t count) {
          const auto offsets = space.offsets_of(row);
          const auto at = [&](int slot) { return space.at<Element>(offsets, slot) + first; };
          add_span(at(kSelf), at(kOther), at(kOut), count, static_cast<float>(a.alpha.real),
                   bypass);
        });
  });
}

}  // namespace
}  // namespace opgate::acl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include "aclnn_api/ops/add/host_floats.h"
#include "aclnn_api/runtime/cpu/dispatch.h"

void opgate::acl::add_elements_cpu(const AddArguments& arguments, const CpuLaunch& launch) {
  // An element takes as long as this many bytes do on the plain path.
  constexpr int64_t kCost = 64;
  const auto& space = arguments.space;
  for_each_span(launch, space.rows, space.columns, kCost,
                [&](int64_t row, int64_t first, int64_t count) {
                  const auto offsets = space.offsets_of(row);
                  for (int64_t column = first; column < first + count; ++column)
                    add_element<HostFloats>(arguments, offsets, column);
                });
}

OPGATE_CPU_ENTRY(add_cpu, run_add, AddArguments)
#endif
