// Add on one element of any dtypes, for both host and GPU code. Floats has a back end's two 16-bit
// types, and their conversions.
#pragma once

#include <cmath>

#include "aclnn_api/ops/add/arguments.h"

namespace opgate::acl {

template <class Floats>
OPGATE_HOST_DEVICE Number read_number(aclDataType dtype, const void* data, int64_t index) {
  const auto at = [&]<class Element>(Element, int64_t place) {
    return static_cast<const Element*>(data)[place];
  };
  const auto whole = [](int64_t value) { return Number{value, static_cast<double>(value), 0}; };
  switch (dtype) {
    case ACL_BOOL:
      return whole(at(uint8_t(), index) != 0 ? 1 : 0);
    case ACL_UINT8:
      return whole(at(uint8_t(), index));
    case ACL_INT8:
      return whole(at(int8_t(), index));
    case ACL_INT16:
      return whole(at(int16_t(), index));
    case ACL_INT32:
      return whole(at(int32_t(), index));
    case ACL_INT64:
      return whole(at(int64_t(), index));
    case ACL_FLOAT16:
      return {0, Floats::widened(at(typename Floats::Float16(), index)), 0};
    case ACL_BF16:
      return {0, Floats::widened(at(typename Floats::BFloat16(), index)), 0};
    case ACL_FLOAT:
      return {0, at(float(), index), 0};
    case ACL_DOUBLE:
      return {0, at(double(), index), 0};
    case ACL_COMPLEX64:
      return {0, at(float(), 2 * index), at(float(), 2 * index + 1)};
    default:
      return {0, at(double(), 2 * index), at(double(), 2 * index + 1)};
  }
}

template <class Floats>
OPGATE_HOST_DEVICE void write_number(const Number& number, aclDataType dtype, void* data,
                                     int64_t index) {
  const auto put = [&]<class Element>(Element value, int64_t place) {
    static_cast<Element*>(data)[place] = value;
  };
  const auto real = static_cast<float>(number.real);
  switch (dtype) {
    case ACL_BOOL:
    case ACL_UINT8:
    case ACL_INT8:
      return put(static_cast<uint8_t>(number.whole), index);
    case ACL_INT16:
      return put(static_cast<int16_t>(number.whole), index);
    case ACL_INT32:
      return put(static_cast<int32_t>(number.whole), index);
    case ACL_INT64:
      return put(number.whole, index);
    case ACL_FLOAT16:
      return put(Floats::template narrowed<typename Floats::Float16>(real), index);
    case ACL_BF16:
      return put(Floats::template narrowed<typename Floats::BFloat16>(real), index);
    case ACL_FLOAT:
      return put(real, index);
    case ACL_DOUBLE:
      return put(number.real, index);
    case ACL_COMPLEX64:
      put(real, 2 * index);
      return put(static_cast<float>(number.imaginary), 2 * index + 1);
    default:
      put(number.real, 2 * index);
      return put(number.imaginary, 2 * index + 1);
  }
}

template <class Real>
OPGATE_HOST_DEVICE Number float_sum(const Number& a, const Number& alpha, const Number& b) {
  const auto fused = [](double x, double y, double z) -> double {
    return std::fma(static_cast<Real>(x), static_cast<Real>(y), static_cast<Real>(z));
  };
  const Number sum{0, fused(alpha.real, b.real, a.real),
                   fused(alpha.real, b.imaginary, a.imaginary)};
  if (alpha.imaginary == 0) return sum;
  return {0, fused(-alpha.imaginary, b.imaginary, sum.real),
          fused(alpha.imaginary, b.real, sum.imaginary)};
}

// a + alpha * b. Integers wrap around in the promoted type, and floats are at least float32.
OPGATE_HOST_DEVICE inline Number sum_in(aclDataType promoted, const Number& a, const Number& alpha,
                                        const Number& b) {
  const uint64_t bits = static_cast<uint64_t>(a.whole) +
                        static_cast<uint64_t>(alpha.whole) * static_cast<uint64_t>(b.whole);
  const auto whole = [](int64_t value) { return Number{value, static_cast<double>(value), 0}; };
  switch (promoted) {
    case ACL_BOOL:
      return whole(a.whole != 0 || (alpha.whole != 0 && b.whole != 0) ? 1 : 0);
    case ACL_UINT8:
      return whole(static_cast<uint8_t>(bits));
    case ACL_INT8:
      return whole(static_cast<int8_t>(bits));
    case ACL_INT16:
      return whole(static_cast<int16_t>(bits));
    case ACL_INT32:
      return whole(static_cast<int32_t>(bits));
    case ACL_INT64:
      return whole(static_cast<int64_t>(bits));
    case ACL_DOUBLE:
    case ACL_COMPLEX128:
      return float_sum<double>(a, alpha, b);
    default:
      return float_sum<float>(a, alpha, b);
  }
}

template <class Floats>
OPGATE_HOST_DEVICE void add_element(const AddArguments& a,
                                    const RowSpace<AddArguments::kSlots>::Offsets& row,
                                    int64_t column) {
  const auto index = [&](int slot) { return row[slot] + column * a.steps[slot]; };
  const auto input = [&](int slot) {
    return read_number<Floats>(a.dtypes[slot], a.space.data[slot], index(slot));
  };
  constexpr int kOut = AddArguments::kOut;
  write_number<Floats>(
      sum_in(a.promoted, input(AddArguments::kSelf), a.alpha, input(AddArguments::kOther)),
      a.dtypes[kOut], a.space.data[kOut], index(kOut));
}

}  // namespace opgate::acl
