#include "golden/ensemble/ensemble_comparator.h"

#include <fmt/ranges.h>

#include <cfloat>
#include <utility>

#include "core/simd.h"
#include "golden/ensemble/statistics.h"

namespace opgate::ensemble {
namespace {

// In roundings of the narrow dtype: what a kernel's further steps cost at least, and at most.
constexpr double kLeastExtra = 2;
constexpr double kMostExtra = 2.5;
// Few elements do not show their usual size, and may all have cancelled.
constexpr std::size_t kFew = 8;
constexpr double kWhenFew = 16;
// Approximate instructions are biased. This is in last places of the narrow dtype, at 1.
constexpr double kSlopeFloor = 0x1p-5;

constexpr std::array<float, kPiece> kNoRoots{};
constexpr std::array<double, kPiece> kNoSizes{};

bool is_unspecified(double golden) {
  return (std::bit_cast<uint64_t>(golden) << 1) == (EnsembleComparator::kUnspecified << 1);
}

}  // namespace

// One reading of a result, or of one band of its rows.
class EnsembleComparator::Pass {
 public:
  Pass(const EnsembleComparator& owner, bool explains)
      : limit(element_limit(std::ssize(owner.golden_.values))),
        noted_from(limit),
        expected_(owner.expected_),
        explains_(explains),
        explanation_(owner.part_) {}

  void add(const GoldenPiece& piece, const ScalePiece& scale, const void* actual, int64_t first,
           const Sums<kTerms>& piece_sums) {
    const DType dtype = expected_.dtype;
    simd::widen(dtype, static_cast<const std::byte*>(actual) + first * element_bytes(dtype),
                piece.count, actual_.data());
    fill_sigmas(piece, scale, sigmas_.data());
    const double most =
        add_result_terms(piece, scale, actual_.data(), sigmas_.data(), excess_.data(), piece_sums);
    if (!is_float(dtype)) return;
    if (most <= noted_from) {
      largest = std::max(largest, most);
      return;
    }
    for (int64_t i = 0; i < piece.count; ++i) {
      const double z = std::isnan(excess_[i]) ? of_non_finite(piece.values[i], i) : excess_[i];
      if (z > noted_from) note(first + i, piece.values[i], i, z);
      largest = std::max(largest, z);
    }
  }

  void show(Comparison& comparison) const {
    if (errors == 0) return;
    Difference worst = worst_;
    const int digits = 2 + info(expected_.dtype).fraction_bits / 3;
    const auto end = [&](double value) { return round_to(expected_.dtype, value); };
    worst.allowed = fmt::format("{0:.{2}g} to {1:.{2}g}", end(worst.expected - worst_range_),
                                end(worst.expected + worst_range_), digits);
    explanation_.show(std::move(worst), comparison);
  }

  std::string pattern() const { return explanation_.pattern(); }

  double limit, noted_from;
  double largest = 0;
  int64_t errors = 0;

 private:
  double of_non_finite(double golden, int64_t i) const {
    const double actual = actual_[i];
    const double range = limit * sigmas_[i];
    const bool is_right =
        std::isfinite(golden)
            ? round_to(expected_.dtype, golden - range) <= actual &&
                  actual <= round_to(expected_.dtype, golden + range)
            : is_unspecified(golden) || range > 0 || (std::isnan(golden) && std::isnan(actual));
    return is_right ? 0 : HUGE_VAL;
  }

  void note(int64_t index, double golden, int64_t i, double z) {
    ++errors;
    if (!explains_) return;
    const Difference error = explanation_.add(index, actual_[i], golden);
    if (z <= largest) return;
    worst_ = error;
    worst_range_ = limit * sigmas_[i];
  }

  const Tensor& expected_;
  bool explains_;
  Explanation explanation_;
  Difference worst_;
  double worst_range_ = 0;
  std::array<double, kPiece> actual_{}, sigmas_{}, excess_{};
};

EnsembleComparator::EnsembleComparator(Tensor expected, std::span<const double> golden)
    : expected_(std::move(expected)),
      part_(expected_),
      golden_(expected_.layout.shape, golden, Grid::of(expected_.dtype)) {}

void EnsembleComparator::place_in(const Dims& whole, const Dims& origin) {
  part_.whole.layout = Layout::dense(whole);
  part_.window.origin = origin;
}

void EnsembleComparator::add_run(int ensemble, const double* run) {
  spreads_.try_emplace(ensemble, golden_).first->second.add(run);
}

const Spread* EnsembleComparator::spread(int ensemble) const {
  const auto found = spreads_.find(ensemble);
  return found != spreads_.end() ? &found->second : nullptr;
}

ScalePiece EnsembleComparator::scale_at(const Allowance& allowance,
                                        const SlicedGolden::Place& at) const {
  const auto deviations = [&](int ensemble) {
    const Spread* found = spread(ensemble);
    return found != nullptr ? found->deviations(at.first) : Deviations{kNoRoots.data(), 0};
  };
  const bool is_inexact = is_float(expected_.dtype);
  const double narrow = allowance.narrow ? Grid::of(*allowance.narrow).roundoff() : 0;
  const double own = is_inexact ? std::min(narrow, golden_.grid.roundoff()) : narrow;
  return {.base = deviations(allowance.base),
          .allowed = deviations(allowance.allowed),
          .extra = deviations(allowance.extra),
          .flips = deviations(allowance.flips),
          .least_extra = kLeastExtra * narrow,
          .cap = allowance.is_capped
                     ? kMostExtra * own * (golden_.values.size() < kFew ? kWhenFew : 1)
                     : 0x1p100,
          // A row may be small because its terms cancel.
          .row_size = std::sqrt(golden_.row_sizes[at.row] * golden_.row_sizes[at.row] +
                                16 * golden_.least_damping),
          .column_sizes =
              golden_.column_sizes.empty() ? kNoSizes.data() : &golden_.column_sizes[at.column],
          .tiny = expected_.dtype == DType::float64 ? 0x1p-500 : FLT_MIN};
}

void EnsembleComparator::fill_scales(const Allowance& allowance, double* sigmas) const {
  golden_.for_each_piece([&](const GoldenPiece& piece, const SlicedGolden::Place& at) {
    fill_sigmas(piece, scale_at(allowance, at), sigmas + at.first);
  });
}

void EnsembleComparator::read_into(std::vector<Pass>& passes, const void* actual,
                                   const Allowance& allowance, SliceSums<kTerms>& sums) const {
  const bool is_alone = passes.size() == 1;
  golden_.for_each_piece(
      [&](const GoldenPiece& piece, const SlicedGolden::Place& at) {
        passes[is_alone ? 0 : at.band].add(piece, scale_at(allowance, at), actual, at.first,
                                           sums.from(at.band, at.row, at.column));
      },
      is_alone ? 1 : usable_cores());
}

void EnsembleComparator::measure_largest_errors(const void* actual, Comparison& comparison) const {
  std::array<double, kPiece> values{};
  const auto* bytes = static_cast<const std::byte*>(actual);
  golden_.for_each_piece(
      [&](const GoldenPiece& piece, const SlicedGolden::Place& at) {
        simd::widen(expected_.dtype, bytes + at.first * element_bytes(expected_.dtype), piece.count,
                    values.data());
        for (int64_t i = 0; i < piece.count; ++i) {
          const double golden = piece.values[i];
          if (!std::isfinite(golden)) continue;
          const double error = std::isnan(values[i]) ? HUGE_VAL : std::fabs(values[i] - golden);
          comparison.max_absolute_error = std::max(comparison.max_absolute_error, error);
          if (error > comparison.max_relative_error * std::fabs(golden))
            comparison.max_relative_error = std::max(
                comparison.max_relative_error, Difference::of(0, values[i], golden).relative_error);
        }
      },
      1);
}

Judgement EnsembleComparator::judge(const void* actual, const Allowance& allowance,
                                    bool explains) const {
  // An explanation needs all errors in their order.
  std::vector<Pass> passes(explains ? 1 : golden_.slicing.bands(), Pass(*this, explains));
  SliceSums<kTerms> sums(golden_.slicing);
  read_into(passes, actual, allowance, sums);
  const Pass& pass = *std::ranges::max_element(passes, {}, &Pass::largest);

  // A wider output shows no 16-bit step that the reference does not show too.
  const int bits = allowance.narrow ? info(*allowance.narrow).fraction_bits : 60;
  const int own_bits = is_float(expected_.dtype) ? golden_.grid.fraction_bits : 0;
  const Statistics statistics =
      statistics_of(golden_, sums,
                    {.allowed = spread(allowance.allowed),
                     .extra = spread(allowance.extra),
                     .flips = spread(allowance.flips),
                     .slope_floor = std::ldexp(kSlopeFloor, -std::max(bits, own_bits)),
                     .judges_size = is_float(expected_.dtype)});

  Judgement judgement{
      .severity =
          std::max({pass.largest / pass.limit, statistics.severity(), statistics.lean.severity}),
      .pooled_severity = std::max(statistics.size.severity, statistics.slope.severity),
      .relative_error = statistics.relative_error,
      .slope_limit = statistics.is_noise ? -1 : statistics.slope_limit};
  Comparison& comparison = judgement.comparison;
  comparison = {.label = expected_.label,
                .verdict = judgement.severity <= 1 ? Verdict::pass : Verdict::fail,
                .judged = std::ssize(golden_.values),
                .figures = statistics.figures()};
  comparison.figures["largest_z"] = pass.largest;
  for (const Pass& each : passes) comparison.errors += each.errors;
  if (comparison.verdict == Verdict::pass) return judgement;
  if (explains && comparison.errors > 0) {
    comparison.pattern = pass.pattern();
    pass.show(comparison);
  } else if (explains) {
    // No element is wrong by itself, so the larger errors show where the fault lies.
    std::vector<Pass> again(1, Pass(*this, explains));
    again.front().noted_from = pass.largest / 3;
    read_into(again, actual, allowance, sums);
    again.front().show(comparison);
  }
  comparison.check = "values";
  std::vector<std::string> reasons = statistics.reasons(golden_.slicing, part_.window.origin);
  if (comparison.errors > 0) {
    // The statistics of slices would only say again what the pattern says.
    if (!comparison.pattern.empty() && statistics.slope.severity <= 1) reasons.clear();
    reasons.resize(std::min<std::size_t>(reasons.size(), 1));
    reasons.insert(reasons.begin(), fmt::format("{} of {} elements are beyond any rounding",
                                                comparison.errors, comparison.judged));
  }
  comparison.reason = fmt::format("{}", fmt::join(reasons, "; "));
  return judgement;
}

double EnsembleComparator::smallest_seen(double slope_limit) const {
  const int64_t count = std::ssize(golden_.values);
  const auto has_size = [](double g) { return std::isfinite(g) && g != 0; };
  const int64_t first = std::ranges::find_if(golden_.values, has_size) - golden_.values.begin();
  if (slope_limit < 0 || first == count) return 0;
  const auto shows = [&](double error) {
    double tilt = 0;
    double signal = 0;
    // An odd stride meets every column.
    for (int64_t i = first; i < count; i += count / 8192 * 2 + 1) {
      const double g = golden_.values[i];
      if (!(std::fabs(g) < 0x1p480)) continue;
      const double weighted = g / (g * g + golden_.damping(i / golden_.slicing.columns()));
      tilt += weighted * (golden_.grid.nearest(g * (1 + error)) - golden_.grid.nearest(g));
      signal += weighted * g;
    }
    return tilt > slope_limit * signal;
  };
  double error = Grid::power_of_two(-golden_.grid.fraction_bits - 5);
  while (error < gross_error(expected_.dtype) && (error < 1.25 * slope_limit || !shows(error)))
    error *= 2;
  return error;
}

}  // namespace opgate::ensemble
