// Rows taken two float32 vectors at a time, for every Highway target. That fills one vector of a
// 16-bit type. bfloat16 is split into its even and odd elements, which needs no shuffle; other
// types into halves. Arithmetic that goes lane by lane does not see the difference.

#if defined(OPGATE_ACLNN_API_RUNTIME_CPU_PAIRS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPGATE_ACLNN_API_RUNTIME_CPU_PAIRS_INL_H_
#undef OPGATE_ACLNN_API_RUNTIME_CPU_PAIRS_INL_H_
#else
#define OPGATE_ACLNN_API_RUNTIME_CPU_PAIRS_INL_H_
#endif

#include <algorithm>

#include "aclnn_api/runtime/cpu/row_loops.h"
#include "aclnn_api/runtime/cpu/rows-inl.h"
#include "aclnn_api/runtime/kernel_types.h"

HWY_BEFORE_NAMESPACE();
namespace opgate::acl::HWY_NAMESPACE {

using Words = hn::RebindToUnsigned<Floats>;
using Halves = hn::Repartition<uint16_t, Floats>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());
inline constexpr int64_t kVectorBytes = kLanes * sizeof(float);

template <class Element>
inline constexpr bool kIsBFloat16 = std::is_same_v<Element, hwy::bfloat16_t>;

template <class Body>
void with_float(aclDataType dtype, const Body& body) {
  with_float_among<hwy::float16_t, hwy::bfloat16_t>(dtype, body);
}

struct Pair {
  Vector first, second;
};

HWY_INLINE Pair both(float value) { return {hn::Set(Floats(), value), hn::Set(Floats(), value)}; }
HWY_INLINE Pair plus(Pair a, Pair b) {
  return {hn::Add(a.first, b.first), hn::Add(a.second, b.second)};
}
HWY_INLINE Pair times(Pair a, Pair b) {
  return {hn::Mul(a.first, b.first), hn::Mul(a.second, b.second)};
}
// c + a * b, and c - a * b.
HWY_INLINE Pair plus_product(Pair c, Pair a, Pair b) {
  return {hn::MulAdd(a.first, b.first, c.first), hn::MulAdd(a.second, b.second, c.second)};
}
HWY_INLINE Pair minus_product(Pair c, Pair a, Pair b) {
  return {hn::NegMulAdd(a.first, b.first, c.first), hn::NegMulAdd(a.second, b.second, c.second)};
}

HWY_INLINE int64_t count_of(Whole /*whole*/) { return 2 * kLanes; }
HWY_INLINE int64_t count_of(Tail tail) { return static_cast<int64_t>(tail.lanes); }

// The parts of an access to a pair that fall to each of its vectors.
HWY_INLINE Whole part_of(Whole /*whole*/, int /*vector*/) { return {}; }
HWY_INLINE Tail part_of(Tail tail, int vector) {
  return {static_cast<std::size_t>(
      std::clamp<int64_t>(static_cast<int64_t>(tail.lanes) - vector * kLanes, 0, kLanes))};
}

// The lanes are in the order that Lead has. Those past a tail are zero.
template <class Lead, class Element, class Part>
HWY_INLINE Pair load_pair_as(const Element* from, Part part) {
  const Floats d;
  if constexpr (kIsBFloat16<Element>) {
    static_assert(kIsBFloat16<Lead>);
    const auto* bits = reinterpret_cast<const uint16_t*>(from);
    hn::Vec<Words> words;
    if constexpr (std::is_same_v<Part, Whole>) {
      words = hn::BitCast(Words(), hn::LoadU(Halves(), bits));
    } else {
      words = hn::BitCast(Words(), hn::LoadN(Halves(), bits, part.lanes));
    }
    return {hn::BitCast(d, hn::ShiftLeft<16>(words)),
            hn::BitCast(d, hn::And(words, hn::Set(Words(), 0xFFFF0000)))};
  } else {
    const Pair halves{load(from, part_of(part, 0)), load(from + kLanes, part_of(part, 1))};
    if constexpr (!kIsBFloat16<Lead>) return halves;
    return {hn::ConcatEven(d, halves.second, halves.first),
            hn::ConcatOdd(d, halves.second, halves.first)};
  }
}

template <class Element, class Part>
HWY_INLINE Pair load_pair(const Element* from, Part part) {
  return load_pair_as<Element>(from, part);
}

HWY_INLINE hn::Vec<Halves> upper_halves(Pair values) {
  return hn::OddEven(hn::BitCast(Halves(), values.second),
                     hn::BitCast(Halves(), hn::ShiftRight<16>(hn::BitCast(Words(), values.first))));
}

// To nearest even, with all of the rounding done on 16-bit lanes. A NaN must be a quiet one, or
// have come from a bfloat16.
HWY_INLINE hn::Vec<Halves> to_bfloat16(Pair values) {
  const Halves d;
  const hn::RebindToSigned<Halves> with_sign;
  const auto even = hn::BitCast(Words(), values.first);
  const auto odd = hn::BitCast(Words(), values.second);
  const auto kept = upper_halves(values);
  const auto dropped = hn::OddEven(hn::BitCast(d, hn::ShiftLeft<16>(odd)), hn::BitCast(d, even));
  const auto carry = hn::ShiftRight<15>(
      hn::AverageRound(dropped, hn::OrAnd(hn::Set(d, 0x7FFE), kept, hn::Set(d, 1))));
  // The saturation and the maximum keep a NaN of either sign from wrapping around.
  return hn::Max(kept, hn::BitCast(d, hn::SaturatedAdd(hn::BitCast(with_sign, kept),
                                                       hn::BitCast(with_sign, carry))));
}

// `bypass` stores past the caches, and needs an address that is a multiple of kVectorBytes.
template <class Element, class Part>
HWY_INLINE void store_pair(Pair values, Element* to, Part part, bool bypass = false) {
  const auto put = [&](auto vector, auto d, auto* place) HWY_ATTR OPGATE_INLINE_LAMBDA {
    if (bypass) {
      hn::Stream(vector, d, place);
    } else {
      hn::StoreU(vector, d, place);
    }
  };
  auto* const bits = reinterpret_cast<uint16_t*>(to);
  if constexpr (!std::is_same_v<Part, Whole> && kIsBFloat16<Element>) {
    hn::StoreN(to_bfloat16(values), Halves(), bits, part.lanes);
  } else if constexpr (!std::is_same_v<Part, Whole>) {
    store(values.first, to, part_of(part, 0));
    store(values.second, to + kLanes, part_of(part, 1));
  } else if constexpr (kIsBFloat16<Element>) {
    put(to_bfloat16(values), Halves(), bits);
  } else if constexpr (std::is_same_v<Element, float>) {
    put(values.first, Floats(), to);
    put(values.second, Floats(), to + kLanes);
  } else {
    const auto narrow = [](Vector wide) HWY_ATTR OPGATE_INLINE_LAMBDA {
      return hn::BitCast(hn::Half<Halves>(), hn::DemoteTo(hn::Rebind<Element, Floats>(), wide));
    };
    put(hn::Combine(Halves(), narrow(values.second), narrow(values.first)), Halves(), bits);
  }
}

// For values that were loaded as this type, and need no rounding.
template <class Element, class Part>
HWY_INLINE void store_unchanged_pair(Pair values, Element* to, Part part) {
  if constexpr (kIsBFloat16<Element> && std::is_same_v<Part, Whole>) {
    hn::StoreU(upper_halves(values), Halves(), reinterpret_cast<uint16_t*>(to));
  } else {
    store_pair(values, to, part);
  }
}

// Asks for the memory of a pair that a later row will need.
template <class Element>
HWY_INLINE void prefetch_pair(const Element* from) {
  for (std::size_t line = 0; line < 2 * kLanes; line += 64 / sizeof(Element))
    __builtin_prefetch(from + line);
}

// For a loop with so much arithmetic that the processor does not look far enough by itself.
template <int Bytes = 2048, class Element>
HWY_INLINE void prefetch_ahead(const Element* from) {
  constexpr std::size_t kElements = Bytes / sizeof(Element);
  prefetch_pair(from + kElements);
}

// Calls body(column, part) for each pair of a row.
template <class Body>
HWY_INLINE void for_each_pair(int64_t count, const Body& body) {
  int64_t column = 0;
  for (; column + 2 * kLanes <= count; column += 2 * kLanes) body(column, Whole());
  if (column < count) body(column, Tail{static_cast<std::size_t>(count - column)});
}

}  // namespace opgate::acl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
