#include "golden/comparator/ttk_rule.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

namespace opgate {
namespace {

struct Numbers {
  double mixed_rtol, mixed_atol, mixed_floor;
  double threshold;  // of stat_rel_err
  double close;      // both rtol and the fraction that may miss
};

Numbers numbers_for(DType dtype) {
  if (dtype == DType::float16) return {0x1p-9, 0x1p-9, 0.1, 0x1p-10, 1e-3};
  if (dtype == DType::bfloat16) return {0x1p-6, 0x1p-6, 1.0, 0x1p-7, 1e-3};
  if (dtype == DType::float8_e4m3fn || dtype == DType::float8_e4m3fnuz)
    return {0x1p-2, 0x1p-4, 1.0, 0x1p-3, 0x1p-2};
  if (dtype == DType::float8_e5m2 || dtype == DType::float8_e5m2fnuz)
    return {0x1p-1, 0x1p-3, 0.1, 0x1p-2, 0x1p-1};
  // TTK gives float64 the limits of float32. Here they shrink with its 29 further bits.
  const double scale = dtype == DType::float64 ? 0x1p-29 : 1;
  return {0x1p-10 * scale, 0x1p-16 * scale, 0.01 * scale, 0x1p-13 * scale, 1e-4 * scale};
}

bool is_same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

}  // namespace

Criteria ttk_criteria(Standard standard, DType dtype, bool promote) {
  if (is_complex(dtype) && standard != Standard::binary) standard = Standard::close;
  dtype = part_of(dtype);
  const bool is_exact = !is_float(dtype) || is_packed(dtype) || dtype == DType::float8_e8m0fnu;
  Criteria criteria{.standard = is_exact ? Standard::binary : standard};
  const Numbers numbers = numbers_for(dtype);
  if (criteria.standard == Standard::mixed)
    criteria.tolerance = {numbers.mixed_rtol, numbers.mixed_atol, 0.01};
  if (criteria.standard == Standard::close)
    criteria.tolerance = {numbers.close, 1e-8, dtype == DType::float64 ? 1e-4 : numbers.close};
  if (criteria.standard == Standard::cosine) criteria.tolerance = {.rtol = 0.01};
  if (criteria.standard == Standard::requant)
    criteria.tolerance = {.atol = 1, .miss_fraction = element_bytes(dtype) == 1 ? 0.001 : 0};
  criteria.promoted =
      criteria.standard == Standard::mixed || (promote && criteria.standard != Standard::binary);
  return criteria;
}

bool ttk_takes(Standard standard, double Tolerance::* field) {
  return standard == Standard::close ||
         (standard == Standard::cosine && field == &Tolerance::rtol) ||
         (standard == Standard::requant && field == &Tolerance::miss_fraction);
}

bool TtkRule::add(double actual, double golden) {
  ++elements_;
  if (!criteria_.promoted || std::isinf(actual)) golden = round_to(dtype_, golden);
  const bool finite = std::isfinite(actual) && std::isfinite(golden);
  const bool matches = finite ? add_finite(actual, golden) : is_same(actual, golden);
  misses_ += static_cast<int>(!matches);
  non_finite_misses_ += static_cast<int>(!matches && !finite);
  return matches;
}

bool TtkRule::add_finite(double actual, double golden) {
  const double error = std::fabs(actual - golden);
  ++finite_;
  keep_if_largest(error, std::fabs(golden));
  if (criteria_.standard == Standard::binary)
    return error == 0 && (!is_float(dtype_) || std::signbit(actual) == std::signbit(golden));
  if (criteria_.standard == Standard::cosine) {
    products_ += static_cast<long double>(actual) * golden;
    actual_squares_ += static_cast<long double>(actual) * actual;
    golden_squares_ += static_cast<long double>(golden) * golden;
    return true;
  }
  if (criteria_.standard == Standard::stat_rel_err) {
    const double relative = error / (std::fabs(golden) + 1e-7);
    relative_sum_ += relative;
    largest_relative_ = std::max(largest_relative_, relative);
    return relative < 10 * threshold();
  }
  if (criteria_.standard == Standard::requant && is_minifloat(dtype_)) {
    std::array<int8_t, 2> codes{};
    store_element(dtype_, codes.data(), 0, actual);
    store_element(dtype_, codes.data(), 1, golden);
    return error == 0 || std::abs(codes[0] - codes[1]) <= 1;
  }
  return error <= criteria_.tolerance.atol + criteria_.tolerance.rtol * std::fabs(golden);
}

// Of equal errors the one at the smaller golden counts, so that their order does not.
void TtkRule::keep_if_largest(double error, double golden_size) {
  if (error < largest_error_ || (error == largest_error_ && golden_size >= golden_at_largest_))
    return;
  largest_error_ = error;
  golden_at_largest_ = golden_size;
}

void TtkRule::merge(const TtkRule& other) {
  for (const auto count :
       {&TtkRule::elements_, &TtkRule::finite_, &TtkRule::misses_, &TtkRule::non_finite_misses_})
    this->*count += other.*count;
  for (const auto sum : {&TtkRule::products_, &TtkRule::actual_squares_, &TtkRule::golden_squares_})
    this->*sum += other.*sum;
  relative_sum_ += other.relative_sum_;
  largest_relative_ = std::max(largest_relative_, other.largest_relative_);
  keep_if_largest(other.largest_error_, other.golden_at_largest_);
}

double TtkRule::threshold() const {
  return criteria_.limit > 0 ? criteria_.limit : numbers_for(dtype_).threshold;
}

double TtkRule::error_limit() const {
  if (criteria_.limit > 0) return criteria_.limit;
  const DTypeInfo& type = info(dtype_);
  const int exponent =
      std::max(std::ilogb(std::max(golden_at_largest_, DBL_MIN)), type.min_exponent);
  return std::max(numbers_for(dtype_).mixed_floor, std::ldexp(32, exponent - type.fraction_bits));
}

double TtkRule::mean_relative_error() const {
  return finite_ > 0 ? relative_sum_ / static_cast<double>(finite_) : 0;
}

// Unlike in TTK, zeros agree with zeros.
double TtkRule::similarity() const {
  if (actual_squares_ == 0 || golden_squares_ == 0)
    return actual_squares_ == golden_squares_ ? 1 : 0;
  return static_cast<double>(
      std::min(products_ / std::sqrt(actual_squares_ * golden_squares_), 1.0L));
}

std::string TtkRule::failure() const {
  const Standard standard = criteria_.standard;
  const Tolerance& tolerance = criteria_.tolerance;
  if (non_finite_misses_ > 0 && standard != Standard::close && standard != Standard::requant)
    return fmt::format("{} elements and their goldens differ in being Inf or NaN",
                       non_finite_misses_);
  if (standard == Standard::cosine)
    return 1 - similarity() <= tolerance.rtol
               ? ""
               : fmt::format("the cosine is {:.6g}, and must be at least {:g}", similarity(),
                             1 - tolerance.rtol);
  if (standard == Standard::stat_rel_err) {
    if (mean_relative_error() < threshold() && misses_ == 0) return "";
    return fmt::format(
        "the mean and largest relative errors are {:g} and {:g}, and must be below {:g} and {:g}",
        mean_relative_error(), largest_relative_, threshold(), 10 * threshold());
  }
  if (exceeds_fraction(misses_, elements_, tolerance.miss_fraction))
    return fmt::format("{} of {} elements do not match under {}, and at most {:g}% may", misses_,
                       elements_, name_of(standard), 100 * tolerance.miss_fraction);
  if (standard == Standard::mixed && largest_error_ > error_limit())
    return fmt::format("an error of {:g} is above the limit of {:g}", largest_error_,
                       error_limit());
  return "";
}

std::map<std::string, double> TtkRule::figures() const {
  const double matched =
      elements_ > 0 ? 1 - static_cast<double>(misses_) / static_cast<double>(elements_) : 1;
  if (criteria_.standard == Standard::mixed)
    return {{"matched_ratio", matched},
            {"required_matched_ratio", 1 - criteria_.tolerance.miss_fraction},
            {"max_abs_error_limit", error_limit()}};
  if (criteria_.standard == Standard::stat_rel_err)
    return {
        {"mere", mean_relative_error()}, {"mare", largest_relative_}, {"threshold", threshold()}};
  return {{"precision", criteria_.standard == Standard::cosine ? similarity() : matched}};
}

}  // namespace opgate
