// What a comparator's counts add up to.
#include <fmt/ranges.h>

#include <algorithm>

#include "golden/comparator/comparator.h"

namespace opgate {
namespace {

constexpr double kMaxRelativeError = 10;

}  // namespace

// Empty if no rule is broken.
std::string Comparator::failure_reason() const {
  if (!has_expected_type()) {
    return fmt::format("it is {} {}, but must be {} {}", actual_.data->dtype(),
                       tuple_text(actual_.shape), expected_.dtype,
                       tuple_text(expected_.layout.shape));
  }
  std::vector<std::string> reasons;
  const int64_t decided = counts_.compared - counts_.undecidable;
  const Tolerance& tolerance = criteria_.tolerance;
  if (counts_.unwritten > 0)
    reasons.push_back(
        fmt::format("{} of {} elements still hold poison", counts_.unwritten, decided));
  if (counts_.low_bits > 0)
    reasons.push_back(fmt::format("{} of {} elements differ in bits beyond the first 53",
                                  counts_.low_bits, decided));
  if (counts_.changed > 0)
    reasons.push_back(
        fmt::format("{} elements changed that the call must not touch", counts_.changed));
  if (counts_.changed_in_stored > 0)
    reasons.push_back(
        fmt::format("the stored golden changes {} elements that the call must not touch",
                    counts_.changed_in_stored));
  if (std::string failure = ttk_rule_ ? ttk_rule_->failure() : ""; !failure.empty())
    reasons.push_back(std::move(failure));
  if (counts_.beyond_bound > 0 && !defers())
    reasons.push_back(fmt::format("{} of {} elements are {}", counts_.beyond_bound, decided,
                                  is_unscaled_ ? "gross outliers" : "outside the strict bound"));
  if (defers() && !criteria_.has_own_numbers) return fmt::format("{}", fmt::join(reasons, "; "));
  if (exceeds_fraction(counts_.not_close, decided, tolerance.miss_fraction)) {
    reasons.push_back(fmt::format(
        "{} of {} elements are not close{} (rtol {:g}, atol {:g}), and at most {:g}% may be{}",
        counts_.not_close, decided, stored_ ? " to the stored golden" : "", tolerance.rtol,
        tolerance.atol, 100 * tolerance.miss_fraction,
        criteria_.stated_by_case ? ", by the row's own tolerance columns" : ""));
  }
  if (max_relative_not_close_ >= kMaxRelativeError) {
    reasons.push_back(fmt::format("a relative error of {:g} is not below {:g}",
                                  max_relative_not_close_, kMaxRelativeError));
  }
  return fmt::format("{}", fmt::join(reasons, "; "));
}

const char* Comparator::failed_check() const {
  if (!has_expected_type()) return "type";
  if (counts_.changed > 0) return "untouched";
  // Only some parts of an in-place tensor start as poison, so there the two are one kind.
  return counts_.unwritten > 0 && expected_.role == Role::output ? "written" : "values";
}

std::string Comparator::warning() const {
  if (is_exempt_ && expected_.is_unlisted)
    return "the header lets it be written, but the golden does not give it, so it was not judged";
  if (is_exempt_) return "the golden is None, so its values were not judged";
  if (10 * (counts_.sampled_zero + counts_.sampled_non_finite) > 9 * counts_.sampled) {
    return fmt::format("the golden is nearly all {}, so a pass proves little",
                       counts_.sampled_zero > counts_.sampled_non_finite ? "zero" : "non-finite");
  }
  if (defers()) return "";
  if (is_unscaled_ && is_strict() && is_float(expected_.dtype))
    return "the golden has no scale of error, so only isclose and gross outliers were checked";
  if (std::isfinite(smallest_seen_)) {
    return fmt::format(
        "under the declared compute dtype, an error of scale below {:.2g}% may have passed",
        100 * smallest_seen_);
  }
  return 2 * counts_.sampled_weak > counts_.sampled
             ? "the strict bound is near the size of the golden itself, so a pass proves little"
             : "";
}

Comparison Comparator::result() const {
  Comparison result{.label = expected_.label,
                    .criteria = criteria_,
                    .reason = failure_reason(),
                    .judged = counts_.compared - counts_.undecidable + counts_.changed,
                    .errors = counts_.errors,
                    .undecidable = counts_.undecidable,
                    .max_absolute_error = std::max<double>(max_absolute_, cleared_maxima_.absolute),
                    .max_relative_error = std::max<double>(max_relative_, cleared_maxima_.relative),
                    .first_indices = first_indices_,
                    .worst = worst_};
  if (ttk_rule_) result.figures = ttk_rule_->figures();
  std::ranges::sort(result.first_indices);
  for (Difference& difference : result.worst)
    difference.coordinates = coordinates(expected_.layout.shape, difference.index);

  if (!result.reason.empty() || (defers() && counts_.errors > 0)) {
    result.pattern = pattern_.describe(covered_);
    result.heat_maps = map_.heat_maps();
    result.histogram = map_.histogram();
  }
  if (!result.reason.empty()) {
    result.verdict = Verdict::fail;
    result.check = failed_check();
  } else if (counts_.undecidable > 0) {
    result.verdict = Verdict::undecidable;
    result.reason =
        fmt::format("{} of {} elements are undecidable, because their intermediates overflow",
                    counts_.undecidable, counts_.compared);
  } else if (std::isfinite(smallest_seen_) && smallest_seen_ > gross_error(expected_.dtype)) {
    result.verdict = Verdict::undecidable;
    result.reason = fmt::format(
        "it is undecided: under the declared compute dtype, an error of {:.0f}% would pass too",
        100 * gross_error(expected_.dtype));
  } else {
    result.verdict = Verdict::pass;
    result.warning = warning();
  }
  return result;
}

}  // namespace opgate
