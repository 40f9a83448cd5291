#pragma once

#include <array>
#include <string>

#include "core/dtype.h"

namespace opgate {

// The numbers of the isclose rule.
struct Tolerance {
  double rtol = 0;
  double atol = 0;
  double miss_fraction = 0;  // of the elements may be further off

  bool operator==(const Tolerance&) const = default;
};

// What a kernel that is narrow on purpose computes in. The default stands for none.
struct ComputeType {
  double roundoff = 0;
  // Set where the range is smaller than float32's too.
  double smallest_normal = 0;
  double largest = 0;
  std::string name;

  bool operator==(const ComputeType&) const = default;
};

inline constexpr std::array kComputeDtypeNames{"float32", "tf32", "float16", "bfloat16"};
// Narrow running sums that a kernel may declare.
inline constexpr std::array kAccumulatorNames{"bfloat16", "float16", "hopper_fp8"};

// The one table of defaults. An operator's spec and a case's columns override it.
constexpr Tolerance default_tolerance(DType dtype) {
  switch (dtype) {
    // A 16-bit result may be one last place off; atol covers sums that cancel.
    case DType::bfloat16:
      return {0x1p-7, 1e-4, 0.005};
    case DType::float16:
    case DType::complex32:
      return {0x1p-10, 2.5e-5, 0.005};
    // So may an 8-bit one, down to the spacing of its subnormals.
    case DType::float8_e4m3fn:
    case DType::float8_e4m3fnuz:
      return {0x1p-3, 0x1p-9, 0.005};
    case DType::float8_e5m2:
    case DType::float8_e5m2fnuz:
      return {0x1p-2, 0x1p-16, 0.005};
    // A wide result shows the rounding of its own sums, so it gets 2^10 last places.
    case DType::float32:
    case DType::complex64:
      return {0x1p-13, 1e-6, 0.005};
    case DType::float64:
    case DType::complex128:
      return {0x1p-42, 1e-15, 0.005};
    default:
      return {};
  }
}

}  // namespace opgate
