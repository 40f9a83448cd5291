// What a run of the ensemble does to the values of one step. `from` may be `to`.
#pragma once

#include <cstdint>
#include <span>

#include "golden/ensemble/grid.h"

namespace opgate::ensemble {

// Goes to one of the two neighbours on the grid, without bias; or for the seed 0, to the nearest.
// Nearly equal values go the same way, as they do in a kernel. A value on the grid is only scaled
// at random, by `relative` as a standard deviation.
void round_at_random(std::span<const double> from, double* to, Grid grid, double relative,
                     uint32_t seed);

enum class Dependence : std::uint8_t {
  // Each element has its own error, as the terms of a sum have.
  independent,
  // Equal values get equal errors, so that a tie stays one.
  alike,
  // So they do, and a value that float32 holds gets none.
  alike_unless_exact,
  // So they do, and a whole number gets none.
  alike_unless_whole,
};

// The first two are standard deviations.
struct Perturbation {
  double relative = 0;
  double absolute = 0;
  double bias = 0;  // relative
  Dependence dependence = Dependence::independent;
};

// Zeros and powers of two stay, since masks and exact scales are made of them. They get only an
// absolute error that is independent.
void perturb(std::span<const double> from, double* to, const Perturbation& how, uint32_t seed);

// Whether all are whole numbers of at most that size. Sums of such are exact.
bool are_whole(std::span<const double> values, double largest);

}  // namespace opgate::ensemble
