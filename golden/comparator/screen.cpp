#include "golden/comparator/screen.h"

#include <algorithm>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "golden/comparator/screen.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include <hwy/highway.h>
#include "core/promote-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opgate::screen::HWY_NAMESPACE {
namespace {

namespace hn = compat::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Words = hn::ScalableTag<uint32_t>;

// A result is read where the kernel left it, which is seldom in a cache.
HWY_INLINE void prefetch_ahead(const void* place) {
  __builtin_prefetch(static_cast<const std::byte*>(place) + 2048);
}

HWY_INLINE hn::Vec<Floats> load_rounded(const double* golden) {
  const hn::ScalableTag<double> wide;
  const hn::Half<Floats> half;
  return hn::Combine(Floats(), hn::DemoteTo(half, hn::LoadU(wide, golden + hn::Lanes(wide))),
                     hn::DemoteTo(half, hn::LoadU(wide, golden)));
}

// Appends the indices of a vector's lanes that were not cleared.
HWY_NOINLINE uint32_t* list_lanes(hn::Mask<Words> cleared, int64_t first, uint32_t* suspects) {
  return suspects +
         hn::CompressBlendedStore(hn::Iota(Words(), first), hn::Not(cleared), Words(), suspects);
}

uint32_t* list_all(int64_t first, int64_t end, uint32_t* suspects) {
  for (int64_t i = first; i < end; ++i) *suspects++ = static_cast<uint32_t>(i);
  return suspects;
}

// Floats of one sign are ordered as their bits are. So the golden rounds to the actual value if
// their bits are less than half a narrow step apart. Ties and subnormal halves may be listed.
template <class Element, uint32_t HalfStep>
int64_t screen_narrow(const Element* actual, std::span<const double> golden, uint32_t* suspects) {
  const Words words;

  const auto lanes = static_cast<int64_t>(hn::Lanes(words));
  uint32_t* next = suspects;
  int64_t i = 0;
  for (; i + lanes <= std::ssize(golden); i += lanes) {
    const auto value = hn::BitCast(words, simd::HWY_NAMESPACE::load_promoted(Floats(), actual + i));
    prefetch_ahead(actual + i);
    const auto distance = hn::Sub(hn::BitCast(words, load_rounded(&golden[i])), value);
    const auto cleared =
        hn::Lt(hn::Add(distance, hn::Set(words, HalfStep - 1)), hn::Set(words, 2 * HalfStep - 1));
    if (HWY_UNLIKELY(!hn::AllTrue(words, cleared))) next = list_lanes(cleared, i, next);
  }
  return list_all(i, std::ssize(golden), next) - suspects;
}

int64_t screen_any_narrow(DType dtype, const void* actual, std::span<const double> golden,
                          uint32_t* suspects) {
  if (dtype == DType::bfloat16) {
    return screen_narrow<hwy::bfloat16_t, 0x8000>(static_cast<const hwy::bfloat16_t*>(actual),
                                                  golden, suspects);
  }
  return screen_narrow<hwy::float16_t, 0x1000>(static_cast<const hwy::float16_t*>(actual), golden,
                                               suspects);
}

int64_t screen_float32(const float* actual, std::span<const double> golden,
                       const Float32Limits& limits, Maxima& maxima, uint32_t* suspects) {
  const Floats d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto rtol = hn::Set(d, limits.rtol);
  const auto atol = hn::Set(d, limits.atol);
  const auto relative_floor = hn::Set(d, limits.relative_floor);
  const std::span<const float> ceilings = limits.ceilings;
  auto absolute = hn::Set(d, maxima.absolute);
  // A little less than the maximum, so that a product with it finds every new one.
  const auto below = [&](float ratio) HWY_ATTR { return hn::Set(d, ratio * (1 - 0x1p-20F)); };
  auto relative = below(maxima.relative);
  uint32_t* next = suspects;

  for (int64_t start = 0; start < std::ssize(golden); start += std::ssize(ceilings)) {
    const int64_t end = std::min(std::ssize(golden), start + std::ssize(ceilings));
    int64_t i = start;
    for (; i + lanes <= end; i += lanes) {
      prefetch_ahead(actual + i);
      const auto expected = load_rounded(&golden[i]);
      const auto size = hn::Abs(expected);
      const auto error = hn::AbsDiff(hn::LoadU(d, actual + i), expected);
      // Both tests are false for a NaN, and the second for an infinite error.
      const auto cleared = hn::And(hn::Le(error, hn::MulAdd(size, rtol, atol)),
                                   hn::Le(error, hn::LoadU(d, &ceilings[i - start])));
      const auto divisor = hn::Max(size, relative_floor);
      const auto is_usual = hn::Le(error, hn::Min(absolute, hn::Mul(relative, divisor)));
      if (HWY_LIKELY(hn::AllTrue(d, hn::And(cleared, is_usual)))) continue;
      next = list_lanes(hn::RebindMask(Words(), cleared), i, next);
      const auto raise = [&](float& maximum, hn::Vec<Floats> values) HWY_ATTR {
        return maximum = std::max(maximum, hn::ReduceMax(d, hn::IfThenElseZero(cleared, values)));
      };
      absolute = hn::Set(d, raise(maxima.absolute, error));
      relative = below(raise(maxima.relative, hn::Div(error, divisor)));
    }
    next = list_all(i, end, next);
  }
  return next - suspects;
}

}  // namespace
}  // namespace opgate::screen::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opgate::screen {

HWY_EXPORT(screen_any_narrow);
HWY_EXPORT(screen_float32);

int64_t narrow(DType dtype, const void* actual, std::span<const double> golden,
               uint32_t* suspects) {
  return HWY_DYNAMIC_DISPATCH(screen_any_narrow)(dtype, actual, golden, suspects);
}

int64_t float32(const float* actual, std::span<const double> golden, const Float32Limits& limits,
                Maxima& maxima, uint32_t* suspects) {
  return HWY_DYNAMIC_DISPATCH(screen_float32)(actual, golden, limits, maxima, suspects);
}

}  // namespace opgate::screen
#endif
