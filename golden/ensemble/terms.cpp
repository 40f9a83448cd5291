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

// The padding keeps its rows out of each other's cache sets.
template <std::size_t Terms>
struct alignas(64) Table : std::array<std::array<double, kPiece + 8>, Terms> {};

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

// The compiler makes no vector code of a loop with many conditions. So values that are not finite
// are first replaced by zeros, and a test for a positive number is a product that saturates at 1.
struct alignas(64) Cleaned {
  std::array<double, kPiece> golden, other, counts;
};

HWY_INLINE void clean(const GoldenPiece& golden, const double* other, Cleaned& cleaned) {
  const double* values = golden.values;
#pragma omp simd
  for (int64_t i = 0; i < golden.count; ++i) {
    const double g = values[i];
    const double value = other[i];
    const uint64_t mask = is_ordinary(std::fabs(g) + std::fabs(value)) ? ~uint64_t{0} : 0;
    cleaned.golden[i] = std::bit_cast<double>(std::bit_cast<uint64_t>(g) & mask);
    cleaned.other[i] = std::bit_cast<double>(std::bit_cast<uint64_t>(value) & mask);
    cleaned.counts[i] = std::bit_cast<double>(std::bit_cast<uint64_t>(1.0) & mask);
  }
}

HWY_INLINE bool is_all_finite(const Cleaned& cleaned, int64_t count) {
  double total = 0;
#pragma omp simd reduction(+ : total)
  for (int64_t i = 0; i < count; ++i) total += cleaned.counts[i];
  return total == static_cast<double>(count);
}

void run_terms(const GoldenPiece golden, const double* run, float* roots, double unit,
               const Sums<kRunTerms>& sums) {
  Cleaned cleaned;
  clean(golden, run, cleaned);
  Table<kRunTerms> table;
  const double per_unit = 1 / unit;
#pragma omp simd
  for (int64_t i = 0; i < golden.count; ++i) {
    const double g = cleaned.golden[i];
    const double value = cleaned.other[i];
    // This is a hypot that needs only float's own root.
    const auto error = static_cast<float>(smaller(std::fabs(value - g) * per_unit, 0x1p120));
    const float more = error > roots[i] ? error : roots[i];
    const float less = (error > roots[i] ? roots[i] : error) / (more + FLT_MIN);
    roots[i] = more * std::sqrt(1 + less * less);
    const double stored = golden.grid.nearest(value) - g;
    const double weighted = stored / (g * g + golden.damping);
    table[kRunTilt][i] = weighted * g;
    table[kRunEnergy][i] = weighted * stored;
  }
  add_up(table, golden.count, sums);
  if (is_all_finite(cleaned, golden.count)) return;
  // Where only rounding decides whether a value is finite, the golden's Inf or NaN binds nobody.
  for (int64_t i = 0; i < golden.count; ++i) {
    if (!is_ordinary(golden.values[i]) && is_ordinary(run[i])) roots[i] = 0x1p120F;
  }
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
  Cleaned cleaned;
  clean(golden, actual, cleaned);
  Table<kTerms> table;
  // The golden has errors too: in float64, 1 + tanh(x) is 0 long before it is so in truth.
  const double unknown = 0x1p-47 * smaller(1, scale.row_size);
#pragma omp simd
  for (int64_t i = 0; i < golden.count; ++i) {
    const double sigma = sigmas[i];
    const double g = cleaned.golden[i];
    const double a = cleaned.other[i];
    const double rounded = golden.grid.nearest(g);
    excess[i] =
        larger(0, std::fabs(a - g) - golden.grid.last_place(a) / 2 - unknown) / (sigma + DBL_MIN);
    const double store = larger(square(golden.grid.last_place(g)) / 12, square(rounded - g));
    const double variance = square(sigma) + store + DBL_MIN;
    const double counts = smaller(cleaned.counts[i], (sigma + std::fabs(rounded - g)) * 0x1p1000);
    const double weight = counts / (g * g + golden.damping);
    const double base = at(scale.base, i);
    table[kCount][i] = counts;
    table[kTilt][i] = weight * g * (a - g);
    table[kMoved][i] = weight * g * (a - rounded);
    // A golden far below float32's noise is a zero that float64 has not quite reached.
    const double floor = larger(0x1p-26 * base, scale.tiny);
    table[kSignal][i] = weight * g * g * smaller(1, larger(0, std::fabs(g) - floor) * 0x1p1000);
    table[kEnergy][i] = weight * square(a - rounded);
    table[kSquaredZ][i] = counts * smaller(square(a - g) / variance, 100);
    table[kTiltNoise][i] = square(weight * g) * variance;
    table[kTiltBias][i] = weight * std::fabs(g) * base;
    table[kExtraTaken][i] = weight * larger(0, square(sigma) - square(at(scale.allowed, i)));
    table[kExtraOffered][i] = weight * square(at(scale.extra, i));
  }
  add_up(table, golden.count, sums);
  // Numbers that are not negative are ordered as their bits are.
  int64_t largest = 0;
#pragma omp simd reduction(max : largest)
  for (int64_t i = 0; i < golden.count; ++i) {
    const auto bits = std::bit_cast<int64_t>(excess[i]);
    largest = bits > largest ? bits : largest;
  }
  if (is_all_finite(cleaned, golden.count)) return std::bit_cast<double>(largest);
  for (int64_t i = 0; i < golden.count; ++i) {
    if (cleaned.counts[i] == 0 && golden.values[i] != actual[i]) excess[i] = NAN;
  }
  return HUGE_VAL;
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
