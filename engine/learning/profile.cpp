#include "engine/learning/profile.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <span>

namespace opgate::learning {
namespace {

// Fewer values show no structure.
constexpr int64_t kFew = 8;
// No axis is as long.
constexpr double kBeyondIndices = 0x1p24;

using Values = std::span<const double>;

template <class Test>
bool all_rows(const Sample& sample, const Test& test) {
  const int64_t width = sample.shape.empty() ? 1 : sample.shape.back();
  for (int64_t first = 0; first < std::ssize(sample.values); first += width) {
    if (!test(Values(sample.values).subspan(first, width))) return false;
  }
  return true;
}

template <class Term>
double sum_of(Values values, const Term& term) {
  return std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(), term);
}

double norm_of(Values row) {
  return std::sqrt(sum_of(row, [](double x) { return x * x; }));
}

void find_rows(TensorModel& tensor) {
  const Sample& sample = tensor.sample;
  if (sample.shape.empty() || sample.shape.back() < 2) return;
  const double slack = std::max(2 * std::ldexp(1, -info(sample.dtype).fraction_bits), 1e-4);
  const auto is_near = [&](double value, double wanted) {
    return std::fabs(value - wanted) <= slack * wanted;
  };
  const double first = norm_of(Values(sample.values).first(sample.shape.back()));
  // Long rows of noise have nearly one norm too, but hardly a round one.
  const double norm = is_near(first, 1) ? 1 : first;
  const bool is_telling =
      norm == 1 || (slack < 1e-3 && std::ssize(sample.values) >= 4 * sample.shape.back());
  if (tensor.sorted.front() >= 0 &&
      all_rows(sample, [&](Values row) { return is_near(sum_of(row, std::identity()), 1); })) {
    tensor.rows = Rows::summing_to_one;
  } else if (all_rows(sample, [&](Values row) {
               return is_near(sum_of(row, [](double x) { return std::exp(x); }), 1);
             })) {
    tensor.rows = Rows::of_log_probabilities;
  } else if (is_telling &&
             all_rows(sample, [&](Values row) { return is_near(norm_of(row), norm); })) {
    tensor.rows = Rows::of_one_norm;
    tensor.row_norm = norm;
  }
}

// Whether elements that lie `lag` apart on an axis are equal, or ordered, far more often than by
// chance.
bool are_related(const TensorModel& tensor, std::size_t axis, int64_t lag, double equal_by_chance) {
  const Sample& sample = tensor.sample;
  const int64_t pitch = row_major_strides(sample.shape)[axis];
  double pairs = 0;
  double equal = 0;
  double rising = 0;
  for (int64_t i = 0; i < std::ssize(sample.values); ++i) {
    if (i / pitch % sample.shape[axis] + lag >= sample.shape[axis]) continue;
    const double next = sample.values[i + lag * pitch];
    ++pairs;
    equal += static_cast<int>(next == sample.values[i]);
    rising += static_cast<int>(next > sample.values[i]);
  }
  const double margin = 0.2 + 1 / std::sqrt(std::max(pairs, 1.0));
  const double unequal = pairs - equal;
  const bool is_ordered =
      lag == 1 && unequal >= kFew - 1 && std::fabs(rising / unequal - 0.5) > std::min(margin, 0.49);
  return pairs > 0 &&
         (equal / pairs > equal_by_chance + margin * (1 - equal_by_chance) || is_ordered);
}

// A smooth table, such as one of sines, has neighbours that are near each other.
bool is_smooth(const TensorModel& tensor, std::size_t axis) {
  const Sample& sample = tensor.sample;
  const int64_t pitch = row_major_strides(sample.shape)[axis];
  const int64_t size = sample.shape[axis];
  double near = 0;
  double far = 0;
  for (int64_t i = 0; i < std::ssize(sample.values) && size >= kFew; ++i) {
    if (i / pitch % size >= size / 2) continue;
    near += std::fabs(sample.values[i] - sample.values[i + pitch]);
    far += std::fabs(sample.values[i] - sample.values[i + size / 2 * pitch]);
  }
  return 2 * near < far;
}

bool is_symmetric(const Sample& sample) {
  const Dims& shape = sample.shape;
  if (shape.size() < 2 || shape.back() < 2 || shape.back() != shape[shape.size() - 2]) return false;
  const int64_t size = shape.back();
  for (int64_t i = 0; i < std::ssize(sample.values); ++i) {
    const int64_t shift = (i % size - i / size % size) * (size - 1);
    if (sample.values[i] != sample.values[i + shift]) return false;
  }
  return true;
}

Content content_of_data(const TensorModel& tensor) {
  const auto count = static_cast<double>(tensor.sorted.size());
  if (tensor.sorted.front() == tensor.sorted.back()) return Content::levels;
  double equal_by_chance = 0;
  double levels = 0;
  for (auto first = tensor.sorted.begin(); first != tensor.sorted.end(); ++levels) {
    const auto end = std::upper_bound(first, tensor.sorted.end(), *first);
    equal_by_chance += std::pow(static_cast<double>(end - first) / count, 2);
    first = end;
  }
  const Sample& sample = tensor.sample;
  for (std::size_t axis = 0; axis < sample.shape.size(); ++axis) {
    if (are_related(tensor, axis, 1, equal_by_chance) || is_smooth(tensor, axis) ||
        (sample.shape[axis] > 3 &&
         are_related(tensor, axis, sample.shape[axis] / 2, equal_by_chance)))
      return Content::unknown;
  }
  if (is_symmetric(sample)) return Content::unknown;
  const bool are_whole =
      std::ranges::all_of(tensor.sorted, [](double x) { return x == std::round(x); });
  const bool has_few_levels = levels <= 32 && 4 * levels <= count;
  return !is_float(sample.dtype) || are_whole || has_few_levels ? Content::levels : Content::noise;
}

void profile_indices(TensorModel& tensor) {
  const Sample& sample = tensor.sample;
  const auto are_distinct = [](Values values) {
    std::set<double> seen;
    return std::ranges::all_of(values, [&](double x) { return x < 0 || seen.insert(x).second; });
  };
  tensor.content = Content::index;
  if (sample.shape.size() > 1 && all_rows(sample, are_distinct))
    tensor.repeats = Repeats::not_in_a_row;
  if (are_distinct(sample.values)) tensor.repeats = Repeats::never;
  tensor.is_rising = sample.values.size() > 2 && std::ranges::is_sorted(sample.values);
  if (tensor.sorted.front() < 0) tensor.padding = tensor.sorted.front();
}

}  // namespace

TensorModel profile_of(Sample sample) {
  TensorModel tensor{.sample = std::move(sample)};
  const Sample& own = tensor.sample;
  for (const int64_t size : own.shape) tensor.sizes.push_back({size});
  tensor.sorted = own.role == Role::output ? std::vector{0.0} : own.values;
  if (own.values.empty() ||
      !std::ranges::all_of(tensor.sorted, [](double x) { return std::isfinite(x); }))
    return tensor;
  std::ranges::sort(tensor.sorted);
  const bool may_index = (own.dtype == DType::int32 || own.dtype == DType::int64) &&
                         own.role != Role::output &&
                         std::max(-tensor.sorted.front(), tensor.sorted.back()) < kBeyondIndices;
  if (may_index) {
    profile_indices(tensor);
    return tensor;
  }
  tensor.content = content_of_data(tensor);
  if (tensor.content == Content::noise) find_rows(tensor);
  return tensor;
}

}  // namespace opgate::learning
