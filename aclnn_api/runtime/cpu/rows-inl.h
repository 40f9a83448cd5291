// Loads and stores that compute in float32 whatever the stored type is, for every Highway target.
// Stores round to nearest even. Nothing here depends on alignment or touches memory past a row.

#if defined(OPGATE_ACLNN_API_RUNTIME_CPU_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPGATE_ACLNN_API_RUNTIME_CPU_ROWS_INL_H_
#undef OPGATE_ACLNN_API_RUNTIME_CPU_ROWS_INL_H_
#else
#define OPGATE_ACLNN_API_RUNTIME_CPU_ROWS_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>

#include "compat/highway-inl.h"

// For a loop body whose captured vectors must stay in registers.
#define OPGATE_INLINE_LAMBDA __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace opgate::acl::HWY_NAMESPACE {

namespace hn = compat::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

// How many lanes an access covers: all of them, or the few at the end of a row.
struct Whole {};
struct Tail {
  std::size_t lanes;
};

template <class Element, class Part>
HWY_INLINE Vector load(const Element* from, Part part) {
  const hn::Rebind<Element, Floats> stored;
  hn::Vec<decltype(stored)> values;
  if constexpr (std::is_same_v<Part, Whole>) {
    values = hn::LoadU(stored, from);
  } else {
    values = hn::LoadN(stored, from, part.lanes);  // the other lanes are zero
  }
  if constexpr (std::is_same_v<Element, float>) {
    return values;
  } else {
    const Floats d;
    const Vector wide = hn::PromoteTo(d, values);
    if constexpr (std::is_same_v<Element, hwy::bfloat16_t> || HWY_TARGET <= HWY_AVX2) return wide;
    // Without F16C, Highway reads Inf and NaN as numbers from 2^16 up.
    return hn::IfThenElse(hn::Ge(hn::Abs(wide), hn::Set(d, 0x1p16F)), hn::Or(wide, hn::Inf(d)),
                          wide);
  }
}

template <class Element, class Part>
HWY_INLINE void store(Vector values, Element* to, Part part) {
  const hn::Rebind<Element, Floats> stored;
  hn::Vec<decltype(stored)> narrow;
  if constexpr (std::is_same_v<Element, float>) {
    narrow = values;
  } else {
    narrow = hn::DemoteTo(stored, values);
  }
  if constexpr (std::is_same_v<Part, Whole>) {
    hn::StoreU(narrow, stored, to);
  } else {
    hn::StoreN(narrow, stored, to, part.lanes);
  }
}

// Keeps the compiler from loading a value again for each of its uses.
HWY_INLINE Vector in_register(Vector values) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128
  asm("" : "+v"(values.raw));
#endif
  return values;
}

// Calls body(column, part) for each vector of a row.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(Floats()));
  int64_t column = 0;
  for (; column + lanes <= count; column += lanes) body(column, Whole());
  if (column < count) body(column, Tail{static_cast<std::size_t>(count - column)});
}

template <class Element>
HWY_INLINE void load_row(const Element* from, int64_t stride, int64_t count, float* to) {
  if (stride == 1) {
    for_each_vector(
        count, [&](int64_t j, auto part) HWY_ATTR { store(load(from + j, part), to + j, part); });
  } else {
    for (int64_t j = 0; j < count; ++j) to[j] = compat::ConvertScalarTo<float>(from[j * stride]);
  }
}

template <class Element>
HWY_INLINE void store_row(const float* from, int64_t count, Element* to, int64_t stride) {
  if (stride == 1) {
    for_each_vector(
        count, [&](int64_t j, auto part) HWY_ATTR { store(load(from + j, part), to + j, part); });
  } else {
    // The vector conversion again, so that a layout cannot change how a value rounds.
    for (int64_t j = 0; j < count; ++j) store(hn::Set(Floats(), from[j]), to + j * stride, Tail{1});
  }
}

}  // namespace opgate::acl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
