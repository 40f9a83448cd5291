// The vector loops of the statistics. Each takes a piece of one row.
#pragma once

#include <array>
#include <cstdint>

#include "golden/ensemble/grid.h"

namespace opgate::ensemble {

inline constexpr int64_t kPiece = 256;

// With g the golden and e an error, a slice's slope is sum(w*g*e) / sum(w*g*g). The weight
// w = 1 / (g*g + damping) keeps a few large elements from deciding it.
struct GoldenPiece {
  const double* values;
  int64_t count;
  double damping;
  Grid grid;  // of the output
};

// Sums over the piece, and where `columns` is not null, additions to one sum per element.
template <std::size_t Terms>
struct Sums {
  std::array<double, Terms>& row;
  std::array<double*, Terms> columns;
};

enum RunTerm : std::uint8_t {
  kRunTilt,    // w*g*e
  kRunEnergy,  // w*e*e
  kRunTerms
};

// `roots` is each element's root of the sum of squared errors so far, in `unit`s.
void add_run_terms(const GoldenPiece& golden, const double* run, float* roots, double unit,
                   const Sums<kRunTerms>& sums);

// An element's standard deviation in one ensemble is roots[i] * factor.
struct Deviations {
  const float* roots;
  double factor;
};

// What makes up sigma. Allowance (ensemble_comparator.h) explains the parts.
struct ScalePiece {
  Deviations base, allowed, extra, flips;
  double least_extra;  // relative to the golden
  double cap;          // relative to the golden, or to the usual size there if that is more
  double row_size;
  const double* column_sizes;  // relative to the whole output's
  double tiny;                 // a kernel may flush a value below this to zero
};

void fill_sigmas(const GoldenPiece& golden, const ScalePiece& scale, double* sigmas);

// Elements that must be exact add nothing to these. Below, t is sigma with the store's rounding.
enum Term : std::uint8_t {
  kCount,
  kTilt,          // w*g*e
  kMoved,         // w*g*d, where d is the error against the correctly rounded golden
  kSignal,        // w*g*g
  kEnergy,        // w*d*d
  kSquaredZ,      // (e/t)^2, up to 100: single elements have their own test
  kTiltNoise,     // (w*g*t)^2, the variance of kTilt if errors were independent
  kTiltBias,      // w*|g| times the base's deviation
  kExtraTaken,    // w times the variance that the extra ensemble adds under its cap
  kExtraOffered,  // w times that ensemble's own variance
  kTerms
};

// `excess` gets each element's error beyond the store's rounding, in sigmas. It is NaN where the
// two differ and one is not finite. Returns the largest, or infinity if any is not finite.
double add_result_terms(const GoldenPiece& golden, const ScalePiece& scale, const double* actual,
                        const double* sigmas, double* excess, const Sums<kTerms>& sums);

}  // namespace opgate::ensemble
