// Loads narrow floats as float32, for every Highway target.

#if defined(OPGATE_CORE_PROMOTE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPGATE_CORE_PROMOTE_INL_H_
#undef OPGATE_CORE_PROMOTE_INL_H_
#else
#define OPGATE_CORE_PROMOTE_INL_H_
#endif

#include "compat/highway-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opgate::simd::HWY_NAMESPACE {

namespace hn = compat::HWY_NAMESPACE;

template <class Floats, class Element>
HWY_INLINE hn::Vec<Floats> load_promoted(Floats d, const Element* from) {
  if constexpr (hwy::IsSame<Element, float>()) {
    return hn::LoadU(d, from);
  } else {
    const auto values = hn::PromoteTo(d, hn::LoadU(hn::Rebind<Element, Floats>(), from));
    if constexpr (hwy::IsSame<Element, hwy::bfloat16_t>()) return values;
    // Without F16C, Highway reads Inf and NaN as numbers from 2^16 up.
    return hn::IfThenElse(hn::Ge(hn::Abs(values), hn::Set(d, 0x1p16F)), hn::Or(values, hn::Inf(d)),
                          values);
  }
}

}  // namespace opgate::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
