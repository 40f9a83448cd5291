#include "core/simd.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd.cpp"
#include <algorithm>
#include <hwy/foreach_target.h>  // must come before highway.h
#include <hwy/highway.h>
#include "core/promote-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opgate::simd::HWY_NAMESPACE {
namespace {

template <class Element>
void widen_floats(const void* data, int64_t count, double* to) {
  const auto* from = static_cast<const Element*>(data);
  const hn::ScalableTag<double> wide;
  const hn::Rebind<float, decltype(wide)> single;

  const auto lanes = static_cast<int64_t>(hn::Lanes(wide));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes)
    hn::StoreU(hn::PromoteTo(wide, load_promoted(single, from + i)), wide, to + i);
  for (; i < count; ++i) to[i] = compat::ConvertScalarTo<double>(from[i]);
}

void widen_any(DType dtype, const void* from, int64_t count, double* to) {
  switch (dtype) {
    case DType::bfloat16:
      widen_floats<hwy::bfloat16_t>(from, count, to);
      break;
    case DType::float16:
      widen_floats<hwy::float16_t>(from, count, to);
      break;
    case DType::float32:
      widen_floats<float>(from, count, to);
      break;
    case DType::float64:
      std::copy_n(static_cast<const double*>(from), count, to);
      break;
    default:
      for (int64_t i = 0; i < count; ++i) to[i] = load_element(dtype, from, i);
  }
}

// A Weyl sequence goes through two rounds of xor-shift and multiply, with half of the key in
// each. The result is read as a signed fraction, so its well-mixed high bits count most.
template <class Element>
void fill_floats(Uniform uniform, uint32_t first, int64_t count, void* data) {
  constexpr uint32_t kStep = 0x9E3779B1;
  const hn::ScalableTag<float> floats;
  const hn::RebindToUnsigned<decltype(floats)> words;
  const hn::RebindToSigned<decltype(floats)> integers;
  const auto lanes = static_cast<int64_t>(hn::Lanes(floats));

  auto weyl = hn::Add(hn::Mul(hn::Iota(words, first), hn::Set(words, kStep)),
                      hn::Set(words, static_cast<uint32_t>(uniform.key)));
  const auto next = [&]() HWY_ATTR {
    auto bits = hn::Mul(hn::Xor(weyl, hn::ShiftRight<16>(weyl)), hn::Set(words, 0x7FEB352D));
    weyl = hn::Add(weyl, hn::Set(words, kStep * static_cast<uint32_t>(lanes)));
    bits = hn::Xor(bits, hn::Set(words, static_cast<uint32_t>(uniform.key >> 32)));
    bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<15>(bits)), hn::Set(words, 0x846CA68B));
    const auto fraction =
        hn::Mul(hn::ConvertTo(floats, hn::BitCast(integers, bits)), hn::Set(floats, 0x1p-31F));
    // Not MulAdd, which rounds differently from one instruction set to the next.
    const auto value = hn::Add(hn::Mul(fraction, hn::Set(floats, uniform.half_width)),
                               hn::Set(floats, uniform.middle));
    return hn::Min(hn::Max(value, hn::Set(floats, uniform.low)), hn::Set(floats, uniform.high));
  };
  const auto next_stored = [&]() HWY_ATTR {
    if constexpr (hwy::IsSame<Element, uint16_t>()) {
      // bfloat16. No value is NaN and a tie may go either way, which leaves an add and a shift.
      const auto rounded = [&]() HWY_ATTR {
        return hn::BitCast(integers, hn::ShiftRight<16>(hn::Add(hn::BitCast(words, next()),
                                                                hn::Set(words, 0x7FFF))));
      };
      const auto lower = rounded();
      return hn::OrderedDemote2To(hn::ScalableTag<uint16_t>(), lower, rounded());
    } else if constexpr (hwy::IsSame<Element, float>()) {
      return next();
    } else {
      return hn::DemoteTo(hn::Rebind<Element, decltype(floats)>(), next());
    }
  };

  const hn::DFromV<decltype(next_stored())> stored;
  const auto step = static_cast<int64_t>(hn::Lanes(stored));
  auto* out = static_cast<Element*>(data);
  int64_t i = 0;
  for (; i + step <= count; i += step) hn::StoreU(next_stored(), stored, out + i);
  if (i < count) hn::StoreN(next_stored(), stored, out + i, static_cast<size_t>(count - i));
}

void fill_any(DType dtype, const Uniform& uniform, uint32_t first, int64_t count, void* out) {
  switch (dtype) {
    case DType::bfloat16:
      fill_floats<uint16_t>(uniform, first, count, out);
      break;
    case DType::float16:
      fill_floats<hwy::float16_t>(uniform, first, count, out);
      break;
    default:
      fill_floats<float>(uniform, first, count, out);
      break;
  }
}

}  // namespace
}  // namespace opgate::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opgate::simd {

HWY_EXPORT(widen_any);
HWY_EXPORT(fill_any);

void widen(DType dtype, const void* from, int64_t count, double* to) {
  HWY_DYNAMIC_DISPATCH(widen_any)(dtype, from, count, to);
}

void fill_uniform(DType dtype, const Uniform& uniform, uint32_t first, int64_t count, void* out) {
  HWY_DYNAMIC_DISPATCH(fill_any)(dtype, uniform, first, count, out);
}

}  // namespace opgate::simd
#endif
