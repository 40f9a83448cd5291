#include "golden/comparator/comparator.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace opgate {
namespace {

// In unit roundoffs of the magnitude: the strict bound, and the noise that isclose does not count.
constexpr double kBoundRoundoffs = 256;
constexpr double kNoiseRoundoffs = 16;
constexpr double kDeclaredRoundoffs = 8;
// What takes the place of that bound where the golden has no magnitudes, in those of isclose.
constexpr double kGrossTolerances = 8;

// Elements read from the path at a time.
constexpr int64_t kPiece = 4096;
// Short rows of ceilings are repeated to this length, so that the screen has whole vectors.
constexpr int64_t kMinCeilings = 256;

bool is_worse(const Difference& a, const Difference& b) {
  return a.relative_error != b.relative_error ? a.relative_error > b.relative_error
                                              : a.index < b.index;
}

// On a rounding boundary, the value from one side to the other that is nearest to the result.
double golden_at(const GoldenRegion& region, int64_t position, double actual) {
  const double golden = region.values[position];
  if (region.others.empty() || !std::isfinite(golden) || std::isnan(actual)) return golden;
  double low = golden;
  double high = golden;
  for (; position < std::ssize(region.others); position += std::ssize(region.values)) {
    low = std::min(low, region.others[position]);
    high = std::max(high, region.others[position]);
  }
  return std::clamp(actual, low, high);
}

}  // namespace

Comparator::Comparator(const Tensor& expected, Actual actual, const Criteria& criteria,
                       SourcePtr stored_golden)
    : expected_(expected),
      actual_(std::move(actual)),
      criteria_(criteria),
      stored_(std::move(stored_golden)),
      pattern_(expected),
      map_(expected),
      scratch_(kPiece),
      stored_piece_(stored_ ? kPiece : 0),
      suspects_(stored_ ? 2 * kPiece : kPiece) {
  if (is_ttk(criteria.standard)) ttk_rule_.emplace(criteria, expected.dtype);
}

bool Comparator::has_expected_type() const {
  return actual_.shape == expected_.layout.shape && actual_.data->dtype() == expected_.dtype;
}

double Comparator::error_per_magnitude(double roundoffs) const {
  if (!is_float(expected_.dtype)) return 0;
  const double roundoff = expected_.dtype == DType::float64 ? 0x1p-53 : 0x1p-24;
  return roundoffs * roundoff + kDeclaredRoundoffs * criteria_.compute.roundoff;
}

bool Comparator::is_no_outlier(bool is_close, double error, double usual_size) const {
  if (!is_unscaled_) return false;
  const Tolerance& tolerance = criteria_.tolerance;
  const double rtol = std::max(tolerance.rtol, default_tolerance(expected_.dtype).rtol);
  const double share = std::min(kGrossTolerances * rtol, gross_error(expected_.dtype));
  return is_close || error <= share * usual_size + kGrossTolerances * tolerance.atol;
}

void Comparator::compare(const GoldenRegion& region) {
  const int64_t count = std::ssize(region.values);
  if (count == 0) return;
  if (region.first < 0 || region.first + count > expected_.layout.elements() ||
      region.magnitudes.empty()) {
    throw std::logic_error("the golden emitted a malformed region of " + expected_.label);
  }
  if (!covered_.empty() && covered_.back().end() == region.first) {
    covered_.back().count += count;
  } else {
    covered_.push_back({region.first, count});
  }
  if (!has_expected_type() || region.condition == Condition::unspecified) return;

  counts_.compared += count;
  sample(region);
  is_unscaled_ = region.condition == Condition::unscaled;
  if (is_strict() && !defers() && criteria_.compute.roundoff > 0 && !is_unscaled_)
    measure_sensitivity(region);
  // A piece starts with a row of ceilings, or lies within one long row.
  int64_t period = kPiece;
  if (expected_.dtype == DType::float32) {
    set_ceilings(region);
    period = std::ssize(ceilings_);
  }
  for (int64_t done = 0; done < count;) {
    const int64_t step =
        period <= kPiece ? kPiece / period * period : std::min(kPiece, period - done % period);
    const Interval piece{done, std::min(step, count - done)};
    piece_ = actual_.data->view({region.first + done, piece.count}, scratch_.data());
    if (stored_) stored_->read_as_double({region.first + done, piece.count}, stored_piece_.data());
    if (!region.exact.empty()) judge_low_bits(region, piece);
    if (region.condition == Condition::exempt) {
      expect_written(region, piece);
    } else if (ttk_rule_) {
      judge_by_ttk(*ttk_rule_, region, piece);
    } else {
      for (const uint32_t place : find_suspects(region, piece)) judge(region, done + place, place);
    }
    done = piece.end();
  }
}

// A float32 within E/2 of the rounded golden is within E of the golden itself.
void Comparator::set_ceilings(const GoldenRegion& region) {
  const int64_t period = std::ssize(region.magnitudes);
  const int64_t repeats = (std::min(kMinCeilings, std::ssize(region.values)) + period - 1) / period;
  ceilings_.assign(period * repeats, FLT_MAX);
  if (!is_strict() || is_unscaled_) return;
  const double factor = error_per_magnitude(kBoundRoundoffs) / 2 / screen::kMargin;
  for (int64_t j = 0; j < period; ++j) {
    const double ceiling = factor * region.magnitudes[j];
    ceilings_[j] = ceiling >= FLT_MIN ? static_cast<float>(std::min<double>(ceiling, FLT_MAX)) : 0;
  }
  for (int64_t j = period; j < std::ssize(ceilings_); ++j) ceilings_[j] = ceilings_[j - period];
}

std::span<const uint32_t> Comparator::find_suspects(const GoldenRegion& region, Interval piece) {
  uint32_t* const first = suspects_.data();
  uint32_t* end = first;
  if (!stored_ || is_strict())
    end += screen_piece(region, region.values.subspan(piece.first, piece.count), piece.first, end);
  if (!stored_) return {first, end};
  uint32_t* const middle = end;
  end += screen_piece(region, std::span(stored_piece_).first(piece.count), piece.first, end);
  std::inplace_merge(first, middle, end);
  return {first, std::unique(first, end)};
}

int64_t Comparator::screen_piece(const GoldenRegion& region, std::span<const double> golden,
                                 int64_t done, uint32_t* suspects) {
  const DType dtype = expected_.dtype;
  const bool is_plain = region.condition == Condition::normal || is_unscaled_;
  if (is_plain && (dtype == DType::bfloat16 || dtype == DType::float16)) {
    return screen::narrow(dtype, piece_, golden, suspects);
  }
  if (is_plain && dtype == DType::float32) {
    const screen::Float32Limits limits{
        .rtol = static_cast<float>(criteria_.tolerance.rtol / screen::kMargin),
        .atol = static_cast<float>(criteria_.tolerance.atol / screen::kMargin),
        .relative_floor = static_cast<float>(kRelativeFloor),
        .ceilings = std::span(ceilings_).subspan(done % std::ssize(ceilings_))};
    return screen::float32(static_cast<const float*>(piece_), golden, limits, cleared_maxima_,
                           suspects);
  }
  std::iota(suspects, suspects + golden.size(), 0);
  return std::ssize(golden);
}

// The exact rules, for one element.
void Comparator::judge(const GoldenRegion& region, int64_t position, int64_t place_in_piece) {
  const DType dtype = expected_.dtype;
  const double actual = load_element(dtype, piece_, place_in_piece);
  const double golden = golden_at(region, position, actual);
  const bool is_on_other_side = !region.others.empty() && golden != region.values[position];
  const double reference = stored_ && !is_on_other_side ? stored_piece_[place_in_piece] : golden;
  const bool unwritten = is_unwritten(place_in_piece, actual, golden);
  const bool may_have_overflowed =
      region.condition == Condition::narrow_overflow && !std::isfinite(actual);
  if (!unwritten && is_strict() &&
      (region.condition == Condition::overflow || may_have_overflowed)) {
    ++counts_.undecidable;
    return;
  }
  const auto equals = [&](double wanted) {
    const bool any_non_finite = is_strict() && region.condition == Condition::non_finite_inputs;
    return !unwritten &&
           (actual == round_to(dtype, wanted) || (std::isnan(actual) && std::isnan(wanted)) ||
            (any_non_finite && !std::isfinite(actual) && !std::isfinite(wanted)));
  };
  const bool equals_reference = equals(reference);
  const bool needs_no_bound = !is_strict() || (stored_ ? equals(golden) : equals_reference);
  if (equals_reference && needs_no_bound) return;

  const Difference difference = Difference::of(
      region.first + position, actual, round_to(dtype, equals_reference ? golden : reference));
  const double absolute = measure_against_maxima(difference);
  const double magnitude = region.magnitudes[position % std::ssize(region.magnitudes)];
  const auto within = [&](double roundoffs, double centre) {
    const double error = error_per_magnitude(roundoffs) * magnitude;
    return !is_unscaled_ && std::isfinite(error) && round_to(dtype, centre - error) <= actual &&
           actual <= round_to(dtype, centre + error);
  };
  const Tolerance& tolerance = criteria_.tolerance;
  const bool close =
      equals_reference ||
      (std::isfinite(absolute) &&
       absolute <= tolerance.atol + tolerance.rtol * std::fabs(difference.expected)) ||
      (is_strict() && !criteria_.stated_by_case && within(kNoiseRoundoffs, reference));
  const bool bounded = needs_no_bound || is_no_outlier(close, absolute, magnitude) ||
                       within(kBoundRoundoffs, golden);
  if (close && bounded) return;

  counts_.beyond_bound += static_cast<int>(!bounded);
  if (!close) {
    ++counts_.not_close;
    max_relative_not_close_ = std::max(max_relative_not_close_, difference.relative_error);
  }
  note_wrong_value(difference, place_in_piece, unwritten);
}

void Comparator::judge_by_ttk(TtkRule& rule, const GoldenRegion& region, Interval piece) {
  const DType dtype = expected_.dtype;
  for (int64_t place = 0; place < piece.count; ++place) {
    const double actual = load_element(dtype, piece_, place);
    const double golden = stored_ ? stored_piece_[place] : region.values[piece.first + place];
    const bool unwritten = is_unwritten(place, actual, golden);
    const bool matches = rule.add(actual, golden) && !unwritten;
    if (matches && !std::isfinite(actual)) continue;
    const Difference difference =
        Difference::of(region.first + piece.first + place, actual,
                       criteria_.promoted ? golden : round_to(dtype, golden));
    measure_against_maxima(difference);
    if (!matches) note_wrong_value(difference, place, unwritten);
  }
}

// Poison is a NaN, but it must not pass for the golden's NaN. Most 8-bit floats have none to spare.
bool Comparator::is_unwritten(int64_t place_in_piece, double actual, double golden) const {
  return std::isnan(actual) && is_poison(expected_.dtype, piece_, place_in_piece) &&
         (!is_minifloat(expected_.dtype) || expected_.dtype == DType::float8_e5m2 ||
          !std::isnan(golden));
}

// Integers that differ, but are equal as doubles. Every other rule sees only the doubles.
void Comparator::judge_low_bits(const GoldenRegion& region, Interval piece) {
  if (!is_wide_integer(expected_.dtype)) return;
  for (int64_t place = 0; place < piece.count; ++place) {
    const int64_t position = piece.first + place;
    const double actual = load_element(expected_.dtype, piece_, place);
    if (actual != region.values[position] ||
        static_cast<const uint64_t*>(piece_)[place] == region.exact[position])
      continue;
    ++counts_.low_bits;
    note_wrong_value(Difference::of(region.first + position, actual, actual), place, false);
  }
}

void Comparator::expect_written(const GoldenRegion& region, Interval piece) {
  is_exempt_ = true;
  for (int64_t place = 0; place < piece.count && !expected_.is_unlisted; ++place) {
    const double actual = load_element(expected_.dtype, piece_, place);
    if (is_unwritten(place, actual, actual))
      note_wrong_value(Difference::of(region.first + piece.first + place, actual, 0), place, true);
  }
}

// Returns the absolute error.
double Comparator::measure_against_maxima(const Difference& difference) {
  const double absolute = std::isfinite(difference.relative_error)
                              ? std::fabs(difference.actual - difference.expected)
                              : HUGE_VAL;
  max_absolute_ = std::max(max_absolute_, absolute);
  max_relative_ = std::max(max_relative_, difference.relative_error);
  return absolute;
}

void Comparator::note_wrong_value(const Difference& difference, int64_t place_in_piece,
                                  bool unwritten) {
  counts_.unwritten += static_cast<int>(unwritten);
  note_error(difference);
  pattern_.add({.index = difference.index,
                .actual = difference.actual,
                .expected = difference.expected,
                .unwritten = unwritten,
                .unchanged = holds_its_input(difference.index - place_in_piece, place_in_piece)});
}

bool Comparator::holds_its_input(int64_t piece_start, int64_t place_in_piece) {
  if (expected_.role != Role::in_place) return false;
  if (std::exchange(before_start_, piece_start) != piece_start) {
    before_.resize(kPiece);
    expected_.data->read({piece_start, std::min(kPiece, expected_.layout.elements() - piece_start)},
                         before_.data());
  }
  return load_element(expected_.dtype, before_.data(), place_in_piece) ==
         load_element(expected_.dtype, piece_, place_in_piece);
}

// A few elements of each region tell whether a pass would prove anything.
void Comparator::sample(const GoldenRegion& region) {
  const bool has_bound = is_strict() && region.condition != Condition::unscaled;
  const double factor = has_bound ? error_per_magnitude(kBoundRoundoffs) : 0;
  const double negligible = has_bound ? 0 : criteria_.tolerance.atol;
  const std::size_t count = region.values.size();
  const bool is_whole = std::ssize(region.values) == expected_.layout.elements();
  const std::size_t step = std::min<std::size_t>(count / (is_whole ? 256 : 3) + 1, 1021);
  for (std::size_t i = 0; i < count; i += step) {
    const double size = std::fabs(round_to(expected_.dtype, region.values[i]));
    ++counts_.sampled;
    if (!std::isfinite(size)) {
      ++counts_.sampled_non_finite;
    } else if (size <= negligible) {
      ++counts_.sampled_zero;
    } else if (factor * region.magnitudes[i % region.magnitudes.size()] >= size / 4) {
      ++counts_.sampled_weak;
    }
  }
}

void Comparator::measure_sensitivity(const GoldenRegion& region) {
  if (!is_float(expected_.dtype) || region.condition == Condition::exempt) return;
  const double factor = error_per_magnitude(kBoundRoundoffs);
  const DTypeInfo& type = info(expected_.dtype);
  const double last_place = std::ldexp(1, -type.fraction_bits);
  const double least_normal = std::ldexp(1, type.min_exponent);
  for (std::size_t i = 0; i < region.values.size(); ++i) {
    const double size = std::fabs(region.values[i]);
    if (std::isnan(size) || size < least_normal || size > type.highest) continue;
    const double bound = factor * region.magnitudes[i % region.magnitudes.size()];
    smallest_seen_ = std::min(smallest_seen_, bound / size + last_place);
  }
}

void Comparator::expect_unchanged(Interval part) {
  const DType dtype = expected_.dtype;
  const int64_t bytes = element_bytes(dtype);
  before_.resize(kPiece);
  before_start_ = -1;
  const auto* before = reinterpret_cast<const std::byte*>(before_.data());
  for (int64_t first = part.first; first < part.end(); first += kPiece) {
    const Interval piece{first, std::min(kPiece, part.end() - first)};
    const auto* now = static_cast<const std::byte*>(actual_.data->view(piece, scratch_.data()));
    expected_.data->read(piece, before_.data());
    if (stored_) expect_stored_unchanged(piece);
    if (std::memcmp(now, before, piece.count * bytes) == 0) continue;
    for (int64_t i = 0; i < piece.count; ++i) {
      if (std::memcmp(now + i * bytes, before + i * bytes, bytes) == 0) continue;
      ++counts_.changed;
      const Difference change =
          Difference::of(first + i, load_element(dtype, now, i), load_element(dtype, before, i));
      note_error(change);
      pattern_.add({.index = change.index, .actual = change.actual, .expected = change.expected});
    }
  }
}

// A stored golden that changes other elements than ours does is of another call.
void Comparator::expect_stored_unchanged(Interval piece) {
  stored_->read_as_double(piece, stored_piece_.data());
  const Tolerance tolerance = default_tolerance(expected_.dtype);
  for (int64_t i = 0; i < piece.count; ++i) {
    const double before = load_element(expected_.dtype, before_.data(), i);
    const double stored = stored_piece_[i];
    const bool agrees = stored == before || std::isnan(before) ||
                        std::fabs(stored - before) <= tolerance.rtol * std::fabs(before);
    counts_.changed_in_stored += static_cast<int>(!agrees);
  }
}

void Comparator::note_error(const Difference& difference) {
  ++counts_.errors;
  map_.add(difference);
  keep_index(difference.index);
  keep_if_worst(difference);
}

void Comparator::keep_index(int64_t index) {
  if (first_indices_.size() == Comparison::kIndicesKept) {
    if (index > first_indices_.front()) return;
    std::ranges::pop_heap(first_indices_);
    first_indices_.pop_back();
  }
  first_indices_.push_back(index);
  std::ranges::push_heap(first_indices_);
}

void Comparator::keep_if_worst(const Difference& difference) {
  if (worst_.size() == Comparison::kWorstKept) {
    if (!is_worse(difference, worst_.back())) return;
    worst_.pop_back();
  }
  worst_.insert(std::ranges::upper_bound(worst_, difference, is_worse), difference);
}

void Comparator::merge(const Comparator& other) {
  for (const auto count :
       {&Counts::compared, &Counts::errors, &Counts::not_close, &Counts::beyond_bound,
        &Counts::unwritten, &Counts::low_bits, &Counts::changed, &Counts::changed_in_stored,
        &Counts::undecidable, &Counts::sampled, &Counts::sampled_weak, &Counts::sampled_zero,
        &Counts::sampled_non_finite}) {
    counts_.*count += other.counts_.*count;
  }
  max_absolute_ =
      std::max({max_absolute_, other.max_absolute_, double{other.cleared_maxima_.absolute}});
  max_relative_ =
      std::max({max_relative_, other.max_relative_, double{other.cleared_maxima_.relative}});
  max_relative_not_close_ = std::max(max_relative_not_close_, other.max_relative_not_close_);
  smallest_seen_ = std::min(smallest_seen_, other.smallest_seen_);
  for (const int64_t index : other.first_indices_) keep_index(index);
  for (const Difference& difference : other.worst_) keep_if_worst(difference);
  is_exempt_ = is_exempt_ || other.is_exempt_;
  is_unscaled_ = is_unscaled_ || other.is_unscaled_;
  pattern_.merge(other.pattern_);
  map_.merge(other.map_);
  if (ttk_rule_ && other.ttk_rule_) ttk_rule_->merge(*other.ttk_rule_);
  covered_.insert(covered_.end(), other.covered_.begin(), other.covered_.end());
}

std::vector<Interval> Comparator::uncovered() const {
  std::vector<Interval> gaps = complement(covered_, expected_.layout.elements());
  int64_t total = 0;
  for (const Interval& interval : covered_) total += interval.count;
  for (const Interval& gap : gaps) total += gap.count;
  if (total != expected_.layout.elements())
    throw std::logic_error("the golden emitted elements of " + expected_.label + " twice");
  return gaps;
}

}  // namespace opgate
