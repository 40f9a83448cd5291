#include "golden/ensemble/terms.h"

#include <cfloat>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "golden/ensemble/terms.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opgate::ensemble::HWY_NAMESPACE {
namespace {

template <std::size_t Terms>
using Table = std::array<std::array<double, kPiece>, Terms>;

// The square of anything larger would overflow.
HWY_INLINE bool is_ordinary(double value) { return std::fabs(value) < 0x1p500; }
HWY_INLINE double square(double value) { return value * value; }
HWY_INLINE double larger(double a, double b) { return a > b ? a : b; }
HWY_INLINE double smaller(double a, double b) { return a < b ? a : b; }

template <std::size_t Terms>
void add_up(const Table<Terms>& table, int64_t count, const Sums<Terms>& sums) {
  for (std::size_t term = 0; term < Terms; ++term) {
    const double* values = table[term].data();
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (int64_t i = 0; i < count; ++i) total += values[i];
    sums.row[term] += total;
    double* columns = sums.columns[term];
    if (columns == nullptr) continue;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) columns[i] += values[i];
  }
}

void run_terms(const GoldenPiece golden, const double* run, float* roots, double unit,
               const Sums<kRunTerms>& sums) {
  Table<kRunTerms> table;
  const double per_unit = 1 / unit;
#pragma omp simd
  for (int64_t i = 0; i < golden.count; ++i) {
    const bool counts = is_ordinary(golden.values[i] - run[i]);
    const double g = counts ? golden.values[i] : 0;
    const double value = counts ? run[i] : 0;
    // Where only rounding decides whether a value is finite, the golden's Inf or NaN binds nobody.
    const double open = is_ordinary(golden.values[i]) ? 0 : FLT_MAX;
    const double error = counts ? (value - g) * per_unit : (is_ordinary(run[i]) ? open : 0);
    const double root = roots[i];
    roots[i] = smaller(std::sqrt(square(root) + square(error)), FLT_MAX);
    const double stored = golden.grid.nearest(value) - g;
    const double weighted = stored / (g * g + golden.damping);
    table[kRunTilt][i] = weighted * g;
    table[kRunEnergy][i] = weighted * stored;
  }
  add_up(table, golden.count, sums);
}

HWY_INLINE double at(const Deviations& each, int64_t i) { return each.roots[i] * each.factor; }

void sigmas_of(const GoldenPiece golden, const ScalePiece scale, double* sigmas) {
#pragma omp simd
  for (int64_t i = 0; i < golden.count; ++i) {
    const double size = is_ordinary(golden.values[i]) ? std::fabs(golden.values[i]) : 0;
    const double allowed = square(at(scale.allowed, i));
    const double flips = square(at(scale.flips, i));
    const double offered = at(scale.extra, i);
    const double extra = offered > 0 ? square(larger(offered, scale.least_extra * size)) : 0;
    const double usual = scale.row_size * larger(1, scale.column_sizes[i]);
    const double cap = square(scale.cap * larger(size, usual));
    const double variance = larger(allowed, smaller(extra, cap + 2 * flips)) + flips / 3;
    const double flushed = size < scale.tiny ? size : 0;
    sigmas[i] = larger(std::sqrt(variance), flushed);
  }
}

double result_terms(const GoldenPiece golden, const ScalePiece scale, const double* actual,
                    const double* sigmas, double* excess, const Sums<kTerms>& sums) {
  Table<kTerms> table;
  double largest = 0;
#pragma omp simd reduction(max : largest)
  for (int64_t i = 0; i < golden.count; ++i) {
    const double sigma = sigmas[i];
    const bool is_finite = is_ordinary(golden.values[i] - actual[i]);
    const double g = is_finite ? golden.values[i] : 0;
    const double a = is_finite ? actual[i] : 0;
    const double beyond = std::fabs(a - g) - golden.grid.last_place(a) / 2;
    const double z = beyond > 0 ? beyond / sigma : 0;
    const bool is_equal = golden.values[i] == actual[i];
    excess[i] = is_finite ? z : (is_equal ? 0 : NAN);
    largest = larger(largest, is_finite ? z : (is_equal ? 0 : HUGE_VAL));

    const double store =
        larger(square(golden.grid.last_place(g)) / 12, square(golden.grid.nearest(g) - g));
    const double variance = square(sigma) + store + DBL_MIN;
    const double is_inexact = larger(sigma, std::fabs(golden.grid.nearest(g) - g)) > 0 ? 1 : 0;
    const double counts = is_finite ? is_inexact : 0;
    const double weight = counts / (g * g + golden.damping);
    const double base = at(scale.base, i);
    table[kCount][i] = counts;
    table[kTilt][i] = weight * g * (a - g);
    table[kMoved][i] = weight * g * (a - golden.grid.nearest(g));
    // A golden far below float32's noise is a zero that float64 has not quite reached.
    table[kSignal][i] = std::fabs(g) > larger(0x1p-26 * base, scale.tiny) ? weight * g * g : 0;
    table[kEnergy][i] = weight * square(a - golden.grid.nearest(g));
    table[kSquaredZ][i] = counts * square(a - g) / variance;
    table[kTiltNoise][i] = square(weight * g) * variance;
    table[kTiltBias][i] = weight * std::fabs(g) * base;
    table[kExtraTaken][i] = weight * larger(0, square(sigma) - square(at(scale.allowed, i)));
    table[kExtraOffered][i] = weight * square(at(scale.extra, i));
  }
  add_up(table, golden.count, sums);
  return largest;
}

}  // namespace
}  // namespace opgate::ensemble::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opgate::ensemble {

HWY_EXPORT(run_terms);
HWY_EXPORT(sigmas_of);
HWY_EXPORT(result_terms);

void add_run_terms(const GoldenPiece& golden, const double* run, float* roots, double unit,
                   const Sums<kRunTerms>& sums) {
  HWY_DYNAMIC_DISPATCH(run_terms)(golden, run, roots, unit, sums);
}

void fill_sigmas(const GoldenPiece& golden, const ScalePiece& scale, double* sigmas) {
  HWY_DYNAMIC_DISPATCH(sigmas_of)(golden, scale, sigmas);
}

double add_result_terms(const GoldenPiece& golden, const ScalePiece& scale, const double* actual,
                        const double* sigmas, double* excess, const Sums<kTerms>& sums) {
  return HWY_DYNAMIC_DISPATCH(result_terms)(golden, scale, actual, sigmas, excess, sums);
}

}  // namespace opgate::ensemble
#endif
