// What the goldens share.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "core/golden.h"

namespace opgate {

using Array = Eigen::ArrayXd;

// Times the unit roundoff this is float32's smallest normal, so it covers flushing to zero.
inline constexpr double kEta = 0x1p-102;
inline constexpr double kOverflow = 0x1p127;
inline constexpr double kFloat32Roundoff = 0x1p-24;
// Tensor cores cut their sums toward zero. For each term, in those roundoffs: the loss where signs
// are random, and the further loss where they agree.
inline constexpr double kCutPerTerm = 0.03, kCutPerTermOfOneSign = 0.45;
// Of a tile whose elements do not depend on each other.
inline constexpr int64_t kTileElements = 4096;

inline double eta_of(const Call& call) { return std::max(kEta, call.compute.smallest_normal); }
inline TensorId id_of(const Call& call, const char* name) { return call.tensors_of(name).at(0); }
inline int64_t tiles_for(int64_t count, int64_t per_tile) {
  return (count + per_tile - 1) / per_tile;
}

template <class Values>
std::span<const double> span_of(const Values& values) {
  return {values.data(), static_cast<std::size_t>(values.size())};
}

inline Array read_array(const Tensor& tensor, int64_t first, int64_t count) {
  Array values(count);
  tensor.data->read_as_double({first, count}, values.data());
  return values;
}

// Null, or empty, where the call has no such argument.
inline const Tensor* optional_tensor(const Call& call, const std::string& name) {
  return call.has_argument(name) ? call.tensor(name) : nullptr;
}

inline Array read_optional(const Call& call, const std::string& name) {
  const Tensor* tensor = optional_tensor(call, name);
  return tensor != nullptr ? read_array(*tensor, 0, tensor->layout.elements()) : Array();
}

inline Dims read_integers(const Tensor* tensor) {
  return tensor != nullptr ? integers_of(*tensor) : Dims();
}

inline Array rounded_to(DType dtype, const Array& values) {
  return values.unaryExpr([=](double value) { return round_to(dtype, value); });
}

// Eigen's exp stays finite and positive, which would change what an infinite x gives.
inline Array silu_of(const Array& x) {
  return x.isFinite().select(x / (1 + (-x).min(700.0).exp()),
                             x.unaryExpr([](double value) { return value > 0 ? value : NAN; }));
}

// For a region whose largest intermediates are these.
inline Condition condition_of(const Array& sizes, const ComputeType& compute) {
  const bool is_finite = sizes.allFinite();
  const double largest =
      is_finite ? sizes.maxCoeff() : sizes.isFinite().select(sizes, 0.0).maxCoeff();
  if (largest >= kOverflow) return Condition::overflow;
  if (!is_finite) return Condition::non_finite_inputs;
  return compute.largest > 0 && largest >= compute.largest ? Condition::narrow_overflow
                                                           : Condition::normal;
}

// The least and the most that an element may be, where a contract allows several results.
class Hull {
 public:
  explicit Hull(const Array& values) : ends_(values.replicate(1, 2)) {}

  // An infinite end would allow anything on its side, so such a result is only noted.
  void include(const Array& values) {
    const auto is_finite = values.isFinite();
    has_overflowed_ = has_overflowed_ || (!is_finite && ends_.col(0).isFinite()).any();
    ends_.col(0) = is_finite.select(ends_.col(0).min(values), ends_.col(0));
    ends_.col(1) = is_finite.select(ends_.col(1).max(values), ends_.col(1));
  }

  // Allows a rounding of a value that float32 arithmetic has left up to `error` away.
  void allow_rounding(DType dtype, const Array& error) {
    const Array low = rounded_to(dtype, ends_.col(0) - error);
    include(rounded_to(dtype, ends_.col(1) + error));
    include(low);
  }

  void scale(const Array& factors) { ends_.colwise() *= factors; }
  std::span<const double> ends() const { return span_of(ends_); }
  bool has_overflowed() const { return has_overflowed_; }

 private:
  Eigen::ArrayX2d ends_;
  bool has_overflowed_ = false;
};

}  // namespace opgate
