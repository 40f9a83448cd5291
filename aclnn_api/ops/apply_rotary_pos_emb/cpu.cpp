#include "aclnn_api/ops/apply_rotary_pos_emb/arguments.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "aclnn_api/ops/apply_rotary_pos_emb/cpu.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include "aclnn_api/runtime/cpu/pairs-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opgate::acl::HWY_NAMESPACE {
namespace {

using enum RotaryArguments::Slot;

template <class Element>
HWY_INLINE void turn_halves(Element* x, const Element* cos, const Element* sin, int64_t half) {
  for_each_pair(half, [&](int64_t j, auto part) HWY_ATTR OPGATE_INLINE_LAMBDA {
    const int64_t k = half + j;
    const Pair front = load_pair(x + j, part);
    const Pair back = load_pair(x + k, part);
    const Pair new_back =
        plus_product(times(back, load_pair(cos + k, part)), front, load_pair(sin + k, part));
    store_pair(
        minus_product(times(front, load_pair(cos + j, part)), back, load_pair(sin + j, part)),
        x + j, part);
    store_pair(new_back, x + k, part);
  });
}

template <class Element>
HWY_INLINE void turn_neighbours(Element* x, const Element* cos, const Element* sin, int64_t count) {
  for_each_pair(count, [&](int64_t j, auto part) HWY_ATTR OPGATE_INLINE_LAMBDA {
    const Pair values = load_pair(x + j, part);
    const auto turned = [](Vector each) HWY_ATTR OPGATE_INLINE_LAMBDA {
      const Vector swapped = hn::Reverse2(Floats(), each);
      return hn::OddEven(swapped, hn::Neg(swapped));
    };
    const Pair partners = kIsBFloat16<Element> ? Pair{hn::Neg(values.second), values.first}
                                               : Pair{turned(values.first), turned(values.second)};
    store_pair(
        plus_product(times(values, load_pair(cos + j, part)), partners, load_pair(sin + j, part)),
        x + j, part);
  });
}

template <class Element>
HWY_NOINLINE void turn_tokens(const RotaryArguments& a, int64_t first, int64_t end) {
  const auto& space = a.space;
  const int64_t columns = space.columns;
  const int64_t distance = a.distance;
  for (int64_t token = first; token < end; ++token) {
    const auto offsets = space.offsets_of(token);
    const auto next = space.offsets_of(std::min(token + 1, space.rows - 1));
    const Element* const cos = space.at<Element>(offsets, kCos);
    const Element* const sin = space.at<Element>(offsets, kSin);
    for (const auto slot : {kQuery, kKey}) {
      const int64_t ahead = next[slot] - offsets[slot];
      const int64_t stride = a.head_strides[slot];
      auto* x = space.at<Element>(offsets, slot);
      for (int64_t left = a.heads[slot]; left > 0; --left, x += stride) {
        for (int64_t j = 0; j < columns; j += 2 * kLanes) prefetch_pair(x + ahead + j);
        if (distance == 1) turn_neighbours(x, cos, sin, columns);
        for (int64_t j = 0; distance > 1 && j < columns; j += 2 * distance)
          turn_halves(x + j, cos + j, sin + j, distance);
      }
    }
  }
}

void run_apply_rotary_pos_emb(const RotaryArguments& a, const CpuLaunch& launch) {
  with_float(a.dtype, [&]<class Element>(Element) {
    const int64_t token_bytes =
        (a.heads[0] + a.heads[1]) * a.space.columns * 2 * int64_t{sizeof(Element)};
    for_each_run(launch, a.space.rows, token_bytes,
                 [&](int64_t first, int64_t end) { turn_tokens<Element>(a, first, end); });
  });
}

}  // namespace
}  // namespace opgate::acl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include "aclnn_api/runtime/cpu/dispatch.h"
OPGATE_CPU_ENTRY(apply_rotary_pos_emb_cpu, run_apply_rotary_pos_emb, RotaryArguments)
#endif
