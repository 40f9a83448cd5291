// The numbers that a dtype holds, without its upper limit.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "core/dtype.h"

namespace opgate::ensemble {

// Its functions have no branches, so that loops over them become vector code.
struct Grid {
  int fraction_bits = 52;
  int min_exponent = 52;  // by default the grid is that of the integers

  static Grid of(DType dtype) {
    return is_float(dtype) ? Grid{info(dtype).fraction_bits, info(dtype).min_exponent} : Grid{};
  }

  static double power_of_two(int exponent) {
    return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
  }

  double last_place(double value) const {
    const auto binade = std::bit_cast<double>(std::bit_cast<uint64_t>(value) & 0x7FF0000000000000);
    return std::max(binade, power_of_two(min_exponent)) * power_of_two(-fraction_bits);
  }

  // The size moves by `shift` last places first, so a shift inside (-1/2, 1/2) picks either
  // neighbour. Adding a number whose last place is the grid's makes the hardware round.
  double nearest(double value, double shift = 0) const {
    const double size = std::fabs(value);
    const double step = last_place(value);
    const double shifter = step * 0x1.8p52;
    const double rounded = (size + shift * step + shifter) - shifter;
    return std::copysign(size < step * 0x1p51 && size < 0x1p900 ? rounded : size, value);
  }

  // The root mean square of one rounding's relative error, over a binade.
  double roundoff() const { return 0.212 * power_of_two(-fraction_bits); }
};

}  // namespace opgate::ensemble
