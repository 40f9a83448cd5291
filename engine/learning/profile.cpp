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
constexpr int64_t kSeenElements = 1 << 15, kSeenRow = 1 << 18;
constexpr std::size_t kQuantiles = 1025;
// No axis is as long.
constexpr double kBeyondIndices = 0x1p24;

using Values = std::span<const double>;

int64_t width_in(const TensorModel& tensor) {
  return tensor.corner.empty() ? 1 : tensor.corner.back();
}

template <class Test>
bool all_rows(const TensorModel& tensor, const Test& test) {
  for (int64_t first = 0; first < std::ssize(tensor.values); first += width_in(tensor)) {
    if (!test(Values(tensor.values).subspan(first, width_in(tensor)))) return false;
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
  const int64_t width = width_in(tensor);
  if (width < 2) return;
  const double slack = std::max(2 * std::ldexp(1, -info(tensor.dtype).fraction_bits), 1e-4);
  const auto is_near = [&](double value, double wanted) {
    return std::fabs(value - wanted) <= slack * wanted;
  };
  const double first = norm_of(Values(tensor.values).first(width));
  // Long rows of noise have nearly one norm too, but hardly a round one.
  const double norm = is_near(first, 1) ? 1 : first;
  const bool is_telling = norm == 1 || (slack < 1e-3 && std::ssize(tensor.values) >= 4 * width);
  if (tensor.sorted.front() >= 0 &&
      all_rows(tensor, [&](Values row) { return is_near(sum_of(row, std::identity()), 1); })) {
    tensor.rows = Rows::summing_to_one;
  } else if (all_rows(tensor, [&](Values row) {
               return is_near(sum_of(row, [](double x) { return std::exp(x); }), 1);
             })) {
    tensor.rows = Rows::of_log_probabilities;
  } else if (is_telling &&
             all_rows(tensor, [&](Values row) { return is_near(norm_of(row), norm); })) {
    tensor.rows = Rows::of_one_norm;
    tensor.row_norm = norm;
  }
}

// Of the elements that lie `lag` apart on an axis.
struct Neighbours {
  Neighbours(const TensorModel& tensor, std::size_t axis, int64_t lag, int64_t period = 1) {
    const int64_t pitch = row_major_strides(tensor.corner)[axis];
    const int64_t size = tensor.corner[axis];
    for (int64_t start = 0; start < std::ssize(tensor.values); start += pitch * size) {
      for (int64_t index = 0; index + lag < size; index += period) {
        for (int64_t i = start + index * pitch; i < start + (index + 1) * pitch; ++i)
          add(tensor.values[i], tensor.values[i + lag * pitch]);
      }
    }
  }

  void add(double a, double b) {
    ++pairs;
    equal += static_cast<int>(a == b);
    rising += static_cast<int>(b > a);
    distance += a == b ? 0 : std::fabs(a - b);
  }

  double margin() const { return 0.2 + 1 / std::sqrt(std::max(pairs, 1.0)); }
  bool are_often_equal(double by_chance) const {
    return pairs > 0 && equal / pairs > by_chance + margin() * (1 - by_chance);
  }
  bool are_ordered() const {
    return pairs - equal >= kFew - 1 &&
           std::fabs(rising / (pairs - equal) - 0.5) > std::min(margin(), 0.49);
  }

  double pairs = 0, equal = 0, rising = 0, distance = 0;
};

Along along_axis(const TensorModel& tensor, std::size_t axis, double equal_by_chance) {
  const int64_t size = tensor.corner[axis];
  if (size < 2) return Along::repeated;
  const Neighbours near(tensor, axis, 1);
  const Neighbours far(tensor, axis, size / 2);
  if (near.equal == near.pairs && 2 * near.pairs >= kFew) return Along::stretched;
  // Two halves, or neighbours in pairs, that are the same: a kernel may read only one of them.
  const Neighbours paired(tensor, axis, 1, 2);
  if ((size > 3 && far.are_often_equal(equal_by_chance)) || near.are_often_equal(equal_by_chance) ||
      (paired.equal == paired.pairs && 2 * paired.pairs >= kFew))
    return Along::fixed;
  // A table of sines is smooth.
  const bool is_smooth = size >= kFew && 2 * near.distance / near.pairs < far.distance / far.pairs;
  return near.are_ordered() || is_smooth ? Along::stretched : Along::repeated;
}

bool is_square(const Dims& shape) {
  return shape.size() >= 2 && shape.back() >= 2 && shape.back() == shape[shape.size() - 2];
}

bool is_symmetric(const TensorModel& tensor) {
  if (!is_square(tensor.shape)) return false;
  const int64_t width = tensor.corner.back();
  const int64_t height = tensor.corner[tensor.corner.size() - 2];
  for (int64_t i = 0; i < std::ssize(tensor.values); ++i) {
    const int64_t shift = (i % width - i / width % height) * (width - 1);
    if (i % width < height && tensor.values[i] != tensor.values[i + shift]) return false;
  }
  return true;
}

void set_quantiles(TensorModel& tensor, std::vector<double> values) {
  std::ranges::sort(values);
  const std::size_t count = std::min(values.size(), kQuantiles);
  tensor.sorted.resize(count);
  for (std::size_t i = 0; i < count; ++i)
    tensor.sorted[i] = values[count < 2 ? 0 : i * (values.size() - 1) / (count - 1)];
}

// Then the tensor's quantiles are those of the other side.
bool find_triangle(TensorModel& tensor) {
  if (!is_square(tensor.shape) || tensor.shape.back() < 4) return false;
  const int64_t width = tensor.corner.back();
  const int64_t height = tensor.corner[tensor.corner.size() - 2];
  std::vector<double> lower;
  std::vector<double> upper;
  std::vector<double> diagonal;
  for (int64_t i = 0; i < std::ssize(tensor.values); ++i) {
    const int64_t shift = i % width - i / width % height;
    std::vector<double>& side = shift < 0 ? lower : upper;
    (shift == 0 ? diagonal : side).push_back(tensor.values[i]);
  }
  for (const bool is_lower : {true, false}) {
    const std::vector<double>& live = is_lower ? lower : upper;
    const std::vector<double>& rest = is_lower ? upper : lower;
    if (live.empty() || rest.empty() || std::ranges::count(rest, rest.front()) < std::ssize(rest) ||
        100 * std::ranges::count(live, rest.front()) > std::ssize(live))
      continue;
    tensor.triangle = {is_lower, rest.front(), diagonal};
    set_quantiles(tensor, live);
    return true;
  }
  return false;
}

// As a mask of padding has. Its values become the two, in their order.
bool find_prefixes(TensorModel& tensor) {
  if (std::set(tensor.sorted.begin(), tensor.sorted.end()).size() != 2 ||
      std::ssize(tensor.values) < 2 * kFew || width_in(tensor) < 4)
    return false;
  const bool rises = all_rows(tensor, [](Values row) { return std::ranges::is_sorted(row); });
  if (!rises &&
      !all_rows(tensor, [](Values row) { return std::ranges::is_sorted(row, std::greater()); }))
    return false;
  // A causal mask that is not square has such rows too.
  const std::size_t rank = tensor.corner.size();
  if (rank > 1 && tensor.corner[rank - 2] > 1) {
    const Neighbours rows(tensor, rank - 2, 1);
    if (rows.pairs - rows.equal <= rows.pairs / static_cast<double>(width_in(tensor))) return false;
  }
  tensor.values = {tensor.sorted.front(), tensor.sorted.back()};
  if (!rises) std::ranges::reverse(tensor.values);
  return true;
}

Content content_of_data(TensorModel& tensor) {
  if (tensor.is_constant()) return Content::levels;
  const bool has_triangle = find_triangle(tensor);
  if (!has_triangle && find_prefixes(tensor)) return Content::prefixes;
  const auto count = static_cast<double>(tensor.sorted.size());
  double equal_by_chance = 0;
  double levels = 0;
  for (auto first = tensor.sorted.begin(); first != tensor.sorted.end(); ++levels) {
    const auto end = std::upper_bound(first, tensor.sorted.end(), *first);
    equal_by_chance += std::pow(static_cast<double>(end - first) / count, 2);
    first = end;
  }
  if (!has_triangle) {
    if (is_symmetric(tensor)) return Content::given;
    for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      Along along = along_axis(tensor, axis, equal_by_chance);
      // The corner of a mask is a mask, and so is each of a batch.
      if (along == Along::fixed && levels == 2)
        along = axis + 2 >= tensor.shape.size() ? Along::cut : Along::stretched;
      tensor.along.push_back(along);
    }
    if (std::ranges::count(tensor.along, Along::repeated) < std::ssize(tensor.along))
      return Content::table;
  }
  const bool are_whole =
      std::ranges::all_of(tensor.sorted, [](double x) { return x == std::round(x); });
  const bool has_few_levels = levels <= 32 && 4 * levels <= count;
  const bool is_finite = std::isfinite(tensor.sorted.back() - tensor.sorted.front());
  return !is_float(tensor.dtype) || are_whole || has_few_levels || !is_finite ? Content::levels
                                                                              : Content::noise;
}

void profile_indices(TensorModel& tensor) {
  // Zero may pad a table, as a negative number does.
  const bool pads_with_zero =
      tensor.shape.size() > 1 &&
      std::ranges::count_if(tensor.values, [](double x) { return x > 0; }) >= kFew / 2;
  const auto are_distinct = [](Values values, double least) {
    std::set<double> seen;
    return std::ranges::all_of(values,
                               [&](double x) { return x < least || seen.insert(x).second; });
  };
  tensor.content = Content::index;
  if (tensor.shape.size() > 1 && all_rows(tensor, [&](Values row) { return are_distinct(row, 0); }))
    tensor.repeats = Repeats::not_in_a_row;
  if (are_distinct(tensor.values, pads_with_zero ? 1 : 0)) tensor.repeats = Repeats::never;
  if (tensor.sorted.front() < 0) tensor.padding = tensor.sorted.front();
  if (width_in(tensor) < 3 || tensor.is_constant()) return;
  if (all_rows(tensor, [](Values row) { return std::ranges::is_sorted(row); }))
    tensor.order = Order::rising;
  if (all_rows(tensor, [](Values row) {
        return std::ranges::adjacent_find(row, [](double a, double b) { return b != a + 1; }) ==
               row.end();
      }))
    tensor.order = Order::consecutive;
}

}  // namespace

Dims corner_of(const Dims& shape) {
  Dims corner = shape;
  if (corner.empty()) return corner;
  corner.back() = std::min(corner.back(), kSeenRow);
  while (corner.size() > 1 && element_count(corner) > kSeenElements) {
    int64_t& longest = *std::max_element(corner.begin(), corner.end() - 1);
    if (longest <= 4) break;
    longest = (longest + 1) / 2;
  }
  return corner;
}

TensorModel profiled(TensorModel tensor) {
  for (const int64_t size : tensor.shape) tensor.axes.push_back(std::to_string(size));
  if (tensor.role == Role::output) tensor.values.assign(element_count(tensor.corner), 0);
  // NaN marks what the example does not read.
  std::vector<double> numbers = tensor.values;
  const bool has_nan = std::erase_if(numbers, [](double x) { return std::isnan(x); }) > 0;
  if (numbers.empty()) return tensor;
  set_quantiles(tensor, std::move(numbers));
  const double largest = std::max(-tensor.sorted.front(), tensor.sorted.back());
  // A double does not hold every such number.
  if (is_wide_integer(tensor.dtype) && largest >= 0x1p53) return tensor;
  if ((tensor.dtype == DType::int32 || tensor.dtype == DType::int64) &&
      tensor.role != Role::output && largest < kBeyondIndices &&
      (tensor.sorted.front() < 0 || tensor.sorted.back() > 1 || tensor.values.size() < 2 * kFew ||
       tensor.is_constant())) {
    profile_indices(tensor);
    return tensor;
  }
  tensor.content = content_of_data(tensor);
  if (tensor.content == Content::table && has_nan) tensor.content = Content::given;
  if (tensor.content == Content::noise || tensor.content == Content::table) find_rows(tensor);
  return tensor;
}

}  // namespace opgate::learning
