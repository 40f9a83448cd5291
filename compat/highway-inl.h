// Highway's vector operations as of its release 1.3, for every target. Code names them through
// opgate::compat::HWY_NAMESPACE, where a definition below hides that of an older release.

#if defined(OPGATE_COMPAT_HIGHWAY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPGATE_COMPAT_HIGHWAY_INL_H_
#undef OPGATE_COMPAT_HIGHWAY_INL_H_
#else
#define OPGATE_COMPAT_HIGHWAY_INL_H_
#endif

#include <hwy/highway.h>

#include <array>
#include <cstring>

#include "compat/highway.h"

namespace opgate::compat::HWY_NAMESPACE {
using namespace hwy::HWY_NAMESPACE;
}

#ifdef OPGATE_OLD_HIGHWAY
HWY_BEFORE_NAMESPACE();
namespace opgate::compat::HWY_NAMESPACE {

namespace old = hwy::HWY_NAMESPACE;

template <class Tag>
using LaneArray = std::array<TFromD<Tag>, MaxLanes(Tag())>;

template <class Tag>
HWY_INLINE Vec<Tag> LoadN(Tag d, const TFromD<Tag>* from, std::size_t count) {
  LaneArray<Tag> lanes{};
  std::memcpy(lanes.data(), from, count * sizeof *from);
  return LoadU(d, lanes.data());
}

template <class Tag>
HWY_INLINE void StoreN(Vec<Tag> values, Tag d, TFromD<Tag>* to, std::size_t count) {
  LaneArray<Tag> lanes;
  StoreU(values, d, lanes.data());
  std::memcpy(to, lanes.data(), count * sizeof *to);
}

template <class Tag>
HWY_INLINE TFromD<Tag> ReduceSum(Tag d, Vec<Tag> values) {
  return GetLane(SumOfLanes(d, values));
}

template <class Tag>
HWY_INLINE TFromD<Tag> ReduceMax(Tag d, Vec<Tag> values) {
  return GetLane(MaxOfLanes(d, values));
}

template <class Tag, class Wide>
HWY_INLINE Vec<Tag> OrderedDemote2To(Tag d, Wide lower, Wide upper) {
  return Combine(d, old::DemoteTo(Half<Tag>(), upper), old::DemoteTo(Half<Tag>(), lower));
}

// Rounds to nearest even. The old one truncates, unless an instruction converts for it.
template <class Tag, class Wide>
HWY_INLINE Vec<Tag> DemoteTo(Tag d, Wide values) {
  using Element = TFromD<Tag>;
  constexpr bool kConvertsFloat16 = HWY_TARGET <= HWY_AVX2 || HWY_TARGET == HWY_NEON;
  if constexpr (std::is_same_v<Element, hwy::bfloat16_t>) {
    const Rebind<uint32_t, Tag> words;
    const auto bits = BitCast(words, values);
    const auto odd = And(ShiftRight<16>(bits), Set(words, 1));
    const auto rounded =
        IfThenElse(RebindMask(words, IsNaN(values)), Or(bits, Set(words, 0x400000)),
                   Add(bits, Add(odd, Set(words, 0x7FFF))));
    return BitCast(d, old::DemoteTo(Rebind<uint16_t, Tag>(),
                                    BitCast(Rebind<int32_t, Tag>(), ShiftRight<16>(rounded))));
  } else if constexpr (std::is_same_v<Element, hwy::float16_t> && !kConvertsFloat16) {
    LaneArray<DFromV<Wide>> wide;
    StoreU(values, DFromV<Wide>(), wide.data());
    LaneArray<Tag> narrow;
    for (std::size_t i = 0; i < wide.size(); ++i)
      narrow[i] = compat::ConvertScalarTo<Element>(wide[i]);
    return LoadU(d, narrow.data());
  } else {
    return old::DemoteTo(d, values);
  }
}

}  // namespace opgate::compat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
