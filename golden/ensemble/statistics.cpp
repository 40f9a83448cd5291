#include "golden/ensemble/statistics.h"

#include <fmt/format.h>

namespace opgate::ensemble {
namespace {

// A limit is set so that noise as large as the ensemble's passes it once in e^kSurprise times.
// A correct kernel's noise is smaller than that.
constexpr double kSurprise = 12.5;
// A lean counts only beside a slope that is itself above the usual, so it needs less.
constexpr double kSurpriseOfLean = 10.5;
// The root mean square of z over many independent elements.
constexpr double kSizeLimit = 1.05;
// The share of float32's noise that may go one way.
constexpr double kBaseBias = 1.5;
// Slices count as independent up to this share of the whole slope's variance in common.
constexpr double kSharedAtFirst = 0.85, kShared = 0.4;
constexpr int kAllRuns = 48;
// From so many runs on, one slice's own moments are trusted.
constexpr int kManyRuns = 16;

using Slice = SliceSums<kTerms>::Row;

double surprise_among(int64_t count) {
  return kSurprise + std::log(static_cast<double>(std::max<int64_t>(count, 1)));
}

double ratio(double a, double b) { return b > 0 ? a / b : 0; }

void keep_worse(Worst& worst, const Worst& other) {
  if (other.severity > worst.severity) worst = other;
}

// Bets on each sign by those before it, from the largest value down. Against fair signs the
// winnings reach e^x once in e^x times.
double surprise_of_signs(std::vector<double> values) {
  constexpr std::size_t kLargest = 512;
  const auto end = values.begin() + std::min(values.size(), kLargest);
  std::ranges::partial_sort(values, end, std::greater(), [](double x) { return std::fabs(x); });
  std::array<double, 2> seen{0.1, 0.1};
  double winnings = 0;
  double most = 0;
  for (const double value : std::span(values.begin(), end)) {
    double& alike = seen.at(value > 0 ? 1 : 0);
    winnings += std::log(2 * alike / (seen[0] + seen[1]));
    most = std::max(most, winnings);
    ++alike;
  }
  return most;
}

// The limits for the slices of one cut.
class CutLimits {
 public:
  CutLimits(const SlicedGolden& golden, const Calibration& calibration, std::size_t cut,
            std::vector<Slice> sums)
      : slices(std::move(sums)),
        calibration_(calibration),
        repeats_(golden.repeats),
        cut_(cut),
        surprise_(surprise_among(std::ssize(slices))) {
    double independent = 0;
    double counted = 0;
    for (int64_t slice = 0; slice < std::ssize(slices); ++slice) {
      if (slices[slice][kCount] == 0) continue;
      ++counted;
      total_variance += measured_variance(slice);
      independent += slices[slice][kTiltNoise];
      variation_ += measured_variation(slice);
    }
    inflation_ = std::max(1.0, ratio(total_variance, independent));
    variation_ = ratio(variation_, counted);
  }

  // The errors of a slice may share a part, as from one rounded factor. A few runs can miss that
  // in one slice, but not in all.
  double tilt_variance(int64_t slice) const {
    const Slice& sums = slices[slice];
    return std::max(measured_variance(slice),
                    sums[kTiltNoise] * std::max(inflation_, std::min(repeats_, sums[kCount])));
  }

  double tilt_limit(int64_t slice, double variance) const {
    const Slice& sums = slices[slice];
    return std::sqrt(2 * surprise_ * variance) + kBaseBias * sums[kTiltBias] +
           calibration_.slope_floor * sums[kSignal];
  }

  // Of the whole output: beyond one standard deviation, and beyond the bias that is allowed.
  bool has_slope_beyond(double variance) const {
    return std::fabs(slices[0][kTilt]) > std::max(std::sqrt(variance), tilt_limit(0, 0));
  }

  // Of the whole output: whether slices whose variances add up to this share no error that could
  // explain the slope. A few runs cannot yet show that they do.
  bool may_be_independent(double variance) const {
    const int runs = calibration_.allowed != nullptr ? calibration_.allowed->runs() : 0;
    const double shared = total_variance - variance;
    return shared <= (runs < kAllRuns ? kSharedAtFirst : kShared) * total_variance ||
           std::fabs(slices[0][kTilt]) > 4 * std::sqrt(shared);
  }

  // Laurent and Massart's bound on a chi-square, for as many errors as are independent.
  double size_limit(int64_t slice) const {
    const bool trusts_slice =
        calibration_.allowed != nullptr && calibration_.allowed->runs() >= kManyRuns;
    const double variation = std::max(variation_, trusts_slice ? measured_variation(slice) : 0);
    const double share =
        surprise_ * std::min(1.0, std::max(variation / 2, repeats_ / slices[slice][kCount]));
    return kSizeLimit * std::sqrt(1 + 2 * std::sqrt(share) + 2 * share);
  }

  // The surprise of so many slopes of one sign, or of slopes so near each other, if each were as
  // likely to have the other sign.
  // Their sizes are evidence apart from their signs; `steepest` is the largest over its limit.
  double lean(double steepest) const {
    double count = 0;
    double total = 0;
    double squares = 0;
    std::vector<double> moves;
    for (const Slice& sums : slices) {
      if (sums[kSignal] == 0) continue;
      const double slope = sums[kTilt] / sums[kSignal];
      ++count;
      total += slope;
      squares += slope * slope;
      if (sums[kMoved] != 0) moves.push_back(sums[kMoved] / sums[kSignal]);
    }
    const double agreement = std::min(ratio(total * total, count * squares), 0.9999);
    const double of_size = std::max(0.0, steepest * steepest * surprise_ - (surprise_ - kSurprise));
    return std::max(
        surprise_of_signs(std::move(moves)) / repeats_ + std::min(of_size, kSurpriseOfLean / 2),
        (count / repeats_ - 1) / 2 * -std::log1p(-agreement));
  }

  std::vector<Slice> slices;
  // That of the whole output's tilt, if these slices were independent.
  double total_variance = 0;

 private:
  double extra_share(int64_t slice) const {
    const double share = ratio(slices[slice][kExtraTaken], slices[slice][kExtraOffered]);
    // Far above the cap, its errors come from steps that are not allowed, and tell little.
    return std::min({1.0, share, 3 * share * share});
  }

  double measured_variance(int64_t slice) const {
    const auto of = [&](const Spread* spread) {
      return spread != nullptr ? spread->tilt_variance(cut_, slice) : 0;
    };
    return of(calibration_.allowed) + extra_share(slice) * of(calibration_.extra) +
           of(calibration_.flips) / 3;
  }

  double measured_variation(int64_t slice) const {
    const auto of = [&](const Spread* spread) {
      return spread != nullptr ? spread->energy_variation(cut_, slice) : 0;
    };
    return std::max({of(calibration_.allowed), extra_share(slice) * of(calibration_.extra)});
  }

  const Calibration& calibration_;
  double repeats_;
  std::size_t cut_;
  double surprise_;
  double inflation_ = 1;
  double variation_ = 0;
};

// What the slices of one cut show.
struct CutFigures {
  Worst size, slope;
  double worst_error = 0;
  double middle_slope_limit = HUGE_VAL;
};

CutFigures figures_of(const CutLimits& limits, std::size_t cut, double least_variance) {
  CutFigures figures;
  std::vector<double> slope_limits;
  for (int64_t slice = 0; slice < std::ssize(limits.slices); ++slice) {
    const Slice& each = limits.slices[slice];
    if (each[kCount] == 0) continue;
    const double size = std::sqrt(each[kSquaredZ] / each[kCount]);
    keep_worse(figures.size, {size, size / limits.size_limit(slice), cut, slice});
    if (each[kSignal] == 0) continue;
    const double limit =
        limits.tilt_limit(slice, std::max(limits.tilt_variance(slice), least_variance));
    keep_worse(figures.slope,
               {each[kTilt] / each[kSignal], ratio(std::fabs(each[kTilt]), limit), cut, slice});
    slope_limits.push_back(limit / each[kSignal]);
    figures.worst_error = std::max(figures.worst_error, std::sqrt(each[kEnergy] / each[kSignal]));
  }
  const auto middle = slope_limits.begin() + std::ssize(slope_limits) / 2;
  std::ranges::nth_element(slope_limits, middle);
  if (!slope_limits.empty()) figures.middle_slope_limit = *middle;
  return figures;
}

}  // namespace

// A few runs know one element's sigma less well than a slice's.
double element_limit(int64_t elements) { return std::sqrt(2 * (surprise_among(elements) + 4)); }

Statistics statistics_of(const SlicedGolden& golden, const SliceSums<kTerms>& sums,
                         const Calibration& calibration) {
  Statistics statistics;
  const std::vector<Slicing::Cut>& cuts = golden.slicing.cuts();
  double least_variance = 0;
  // A few noisy rows blur the whole output's slope, but not that of the others.
  double slope_limit = HUGE_VAL;
  std::vector<std::pair<Worst, double>> leans;  // each with its cut's total_variance
  for (std::size_t cut = 1; cut < cuts.size(); ++cut) {
    const CutLimits limits(golden, calibration, cut, sums.along(cuts[cut]));
    const CutFigures figures = figures_of(limits, cut, 0);
    keep_worse(statistics.slice_size, figures.size);
    keep_worse(statistics.slice_slope, figures.slope);
    statistics.worst_slice_error = std::max(statistics.worst_slice_error, figures.worst_error);
    slope_limit = std::min(slope_limit, figures.middle_slope_limit);
    least_variance = std::max(least_variance, limits.total_variance);
    // A kernel may round a factor of each row that the reference never forms, and all columns
    // share.
    if (cuts[cut].pitch == 0) continue;
    leans.emplace_back(Worst{0, limits.lean(figures.slope.severity) / kSurpriseOfLean, cut},
                       limits.total_variance);
  }

  // The cuts have told the least that the whole output's slope may vary.
  const CutLimits whole(golden, calibration, 0, sums.along(cuts[0]));
  const CutFigures figures = figures_of(whole, 0, least_variance);
  statistics.size = figures.size;
  statistics.slope = figures.slope;
  statistics.relative_error = figures.worst_error;
  statistics.worst_slice_error = std::max(statistics.worst_slice_error, figures.worst_error);
  statistics.is_noise = whole.slices[0][kCount] > 0 && whole.slices[0][kSignal] == 0;
  slope_limit = std::min(slope_limit, figures.middle_slope_limit);
  statistics.slope_limit = std::isfinite(slope_limit) ? slope_limit : 0;
  if (!calibration.judges_size) statistics.size = statistics.slice_size = {};
  if (!whole.has_slope_beyond(std::max(least_variance, whole.total_variance))) return statistics;
  for (const auto& [lean, variance] : leans) {
    if (whole.may_be_independent(variance))
      keep_worse(statistics.lean, {statistics.slope.value, lean.severity, lean.cut});
  }
  return statistics;
}

double Statistics::severity() const {
  return std::max({size.severity, slope.severity, slice_size.severity, slice_slope.severity});
}

std::map<std::string, double> Statistics::figures() const {
  return {{"rms_z", size.value},
          {"worst_slice_rms_z", slice_size.value},
          {"worst_slice_error", worst_slice_error},
          {"slope", slope.value},
          {"slope_severity", slope.severity},
          {"severity_without_lean", severity()},
          {"worst_slice_slope", slice_slope.value}};
}

std::vector<std::string> Statistics::reasons(const Slicing& slicing, const Dims& origin) const {
  const auto name = [&](const Worst& worst) {
    return worst.cut == 0
               ? "it"
               : "its slice " + slicing.name(slicing.cuts()[worst.cut], worst.slice, origin);
  };
  // The whole output speaks for its slices, unless one of them stands out.
  const auto pick = [](const Worst& whole, const Worst& part) {
    return whole.severity > 1 && std::fabs(part.value) < 3 * std::fabs(whole.value) ? whole : part;
  };
  std::vector<std::string> reasons;
  if (const Worst worst = pick(slope, slice_slope); worst.severity > 1) {
    reasons.push_back(
        fmt::format("{} is {:.3g}% too {} on average, where rounding explains {:.2g}%", name(worst),
                    100 * std::fabs(worst.value), worst.value > 0 ? "large" : "small",
                    100 * std::fabs(worst.value) / worst.severity));
  }
  if (reasons.empty() && lean.severity > 1) {
    reasons.push_back(fmt::format(
        "it is {:.3g}% too {} on average, and its {} slices agree on that as roundings do not",
        100 * std::fabs(lean.value), lean.value > 0 ? "large" : "small",
        slicing.cuts()[lean.cut].slices));
  }
  if (const Worst worst = pick(size, slice_size); worst.severity > 1) {
    reasons.push_back(fmt::format("{} has at least {:.2g} times the error that rounding explains",
                                  name(worst), worst.value));
  }
  return reasons;
}

}  // namespace opgate::ensemble
