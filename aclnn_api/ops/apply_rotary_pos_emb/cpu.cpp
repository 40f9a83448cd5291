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

// A token's heads share their sines, so a few heads take turns on each pair of columns.
constexpr int64_t kHeadsAtOnce = 8;

template <class Element>
struct Heads {
  template <class Body>
  HWY_INLINE void for_each(int64_t column, const Body& body) const {
    Element* x = first + column;
    for (int64_t left = count; left > 0; --left, x += stride) body(x);
  }

  Element* first;
  int64_t count, stride;
  int64_t ahead;  // to the next token
};

template <class Element>
HWY_INLINE void turn_halves(const Heads<Element> heads, const Element* cos, const Element* sin,
                            int64_t start, int64_t half) {
  for_each_pair(half, [&](int64_t j, auto part) HWY_ATTR OPGATE_INLINE_LAMBDA {
    j += start;
    const Pair front_cos = load_pair(cos + j, part);
    const Pair front_sin = load_pair(sin + j, part);
    const Pair back_cos = load_pair(cos + j + half, part);
    const Pair back_sin = load_pair(sin + j + half, part);
    heads.for_each(j, [&](Element* x) HWY_ATTR OPGATE_INLINE_LAMBDA {
      prefetch_pair(x + heads.ahead);
      prefetch_pair(x + heads.ahead + half);
      const Pair front = load_pair(x, part);
      const Pair back = load_pair(x + half, part);
      store_pair(minus_product(times(front, front_cos), back, front_sin), x, part);
      store_pair(plus_product(times(back, back_cos), front, back_sin), x + half, part);
    });
  });
}

template <class Element>
HWY_INLINE void turn_neighbours(const Heads<Element> heads, const Element* cos, const Element* sin,
                                int64_t count) {
  const auto with_signs = [](Vector each) HWY_ATTR { return hn::OddEven(each, hn::Neg(each)); };
  for_each_pair(count, [&](int64_t j, auto part) HWY_ATTR OPGATE_INLINE_LAMBDA {
    const Pair cosines = load_pair(cos + j, part);
    const Pair plain = load_pair(sin + j, part);
    const Pair sines = kIsBFloat16<Element>
                           ? Pair{hn::Neg(plain.first), plain.second}
                           : Pair{with_signs(plain.first), with_signs(plain.second)};
    heads.for_each(j, [&](Element* x) HWY_ATTR OPGATE_INLINE_LAMBDA {
      prefetch_pair(x + heads.ahead);
      const Pair values = load_pair(x, part);
      const Pair partners = kIsBFloat16<Element> ? Pair{values.second, values.first}
                                                 : Pair{hn::Reverse2(Floats(), values.first),
                                                        hn::Reverse2(Floats(), values.second)};
      store_pair(plus_product(times(values, cosines), partners, sines), x, part);
    });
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
      for (int64_t head = 0; head < a.heads[slot]; head += kHeadsAtOnce) {
        const Heads<Element> heads{space.at<Element>(offsets, slot) + head * a.head_strides[slot],
                                   std::min(kHeadsAtOnce, a.heads[slot] - head),
                                   a.head_strides[slot], next[slot] - offsets[slot]};
        if (distance == 1) turn_neighbours(heads, cos, sin, columns);
        for (int64_t j = 0; distance > 1 && j < columns; j += 2 * distance)
          turn_halves(heads, cos, sin, j, distance);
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
