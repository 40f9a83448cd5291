// x / (1 + exp(-x)) to a few last places, for every Highway target.

#if defined(OPGATE_ACLNN_API_RUNTIME_CPU_SILU_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPGATE_ACLNN_API_RUNTIME_CPU_SILU_INL_H_
#undef OPGATE_ACLNN_API_RUNTIME_CPU_SILU_INL_H_
#else
#define OPGATE_ACLNN_API_RUNTIME_CPU_SILU_INL_H_
#endif

#include <numbers>

#include "aclnn_api/runtime/cpu/pairs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opgate::acl::HWY_NAMESPACE {

HWY_INLINE Vector one_plus_exp_of_minus(Vector x) {
  const Floats d;
  const Vector power =
      hn::Min(hn::Max(hn::Mul(x, hn::Set(d, -std::numbers::log2e_v<float>)), hn::Set(d, -100)),
              hn::Set(d, 128));
  // Adding this leaves the nearest integer in the low bits, with the bias of an exponent.
  const Vector shifter = hn::Set(d, 0x1.8p23F + 127);
  const Vector shifted = hn::Add(power, shifter);
  const Vector rest = hn::Sub(power, hn::Sub(shifted, shifter));
  // The minimax polynomial of 2^rest, in three parts that do not wait for each other.
  const auto line = [&](float start, float slope) HWY_ATTR OPGATE_INLINE_LAMBDA {
    return hn::MulAdd(rest, hn::Set(d, slope), hn::Set(d, start));
  };
  const Vector square = hn::Mul(rest, rest);
  const Vector upper =
      hn::MulAdd(line(0.00967151265F, 0.00132647271F), square, line(0.240222421F, 0.0555073374F));
  const Vector whole = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(Words(), shifted)));
  // NOLINTNEXTLINE(modernize-use-std-numbers): a fitted coefficient, near ln 2
  return hn::MulAdd(hn::MulAdd(upper, square, line(1, 0.693146978F)), whole, hn::Set(d, 1));
}

HWY_INLINE Pair silu(Pair x) {
  return {hn::Div(x.first, one_plus_exp_of_minus(x.first)),
          hn::Div(x.second, one_plus_exp_of_minus(x.second))};
}

}  // namespace opgate::acl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
