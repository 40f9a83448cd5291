#include "engine/learning/values.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace opgate::learning {
namespace {

using Data = std::vector<double>;

// Only the first questions to a reference are larger, and those ask just whether it runs.
constexpr int64_t kMostDrawn = 1 << 19, kDrawnOfMore = 1 << 14;

double draw_one(const Data& sorted, bool interpolates, Random& random) {
  constexpr int64_t kSteps = 1024;
  if (!interpolates) return sorted[random.between(0, std::ssize(sorted) - 1)];
  const int64_t place = random.between(0, (std::ssize(sorted) - 1) * kSteps);
  const double low = sorted[place / kSteps];
  const double high = sorted[(place + kSteps - 1) / kSteps];
  return low + (high - low) * static_cast<double>(place % kSteps) / kSteps;
}

Data from_table(const TensorModel& tensor, const Dims& shape, int64_t count, bool is_coarse) {
  const Dims pitches = row_major_strides(tensor.corner);
  Data data(count);
  for (int64_t i = 0; i < count; ++i) {
    int64_t source = 0;
    int64_t rest = i;
    for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      const int64_t index =
          rest % shape[axis] / (is_coarse && tensor.along[axis] == Along::stretched ? 2 : 1);
      const int64_t seen = tensor.corner[axis];
      const bool stretches = tensor.along[axis] == Along::stretched && shape[axis] > seen;
      source += (stretches ? index * seen / shape[axis] : index % seen) * pitches[axis];
    }
    data[i] = tensor.values[source];
  }
  return data;
}

void cut_to_triangle(const Triangle& triangle, int64_t size, Random& random, Data& data) {
  for (int64_t i = 0; i < std::ssize(data); ++i) {
    const int64_t shift = i % size - i / size % size;
    if (shift == 0) data[i] = draw_one(triangle.diagonal, /*interpolates=*/false, random);
    if (triangle.is_lower ? shift > 0 : shift < 0) data[i] = triangle.filler;
  }
}

void normalise(const TensorModel& tensor, std::span<double> row) {
  double total = 0;
  for (const double x : row) {
    if (tensor.rows == Rows::of_log_probabilities) total += std::exp(x);
    if (tensor.rows == Rows::summing_to_one) total += x;
    if (tensor.rows == Rows::of_one_norm) total += x * x;
  }
  for (double& x : row) {
    if (tensor.rows == Rows::of_log_probabilities) x -= std::log(total);
    if (tensor.rows == Rows::summing_to_one) x /= total;
    if (tensor.rows == Rows::of_one_norm) x *= tensor.row_norm / std::sqrt(total);
  }
}

double other_than(double x, DType dtype, Random& random) {
  const auto share = static_cast<double>(random.between(1, 256)) / 256;
  if (dtype == DType::boolean) return std::round(share);
  if (!is_float(dtype)) return x > 1 ? std::floor(x / 2) : x + 1;
  return x == 0 ? share / 2 : x * (1 + share) / 2;
}

// An 8-bit float goes to its subnormals or its limit. One without fraction bits would leave the
// range of any result first.
void scale_to_end(const TensorModel& tensor, bool is_tiny, Data& data) {
  const DTypeInfo& type = info(tensor.dtype);
  const double highest = type.fraction_bits > 0 ? type.highest : 64;
  const double end = is_tiny ? std::ldexp(2.0, std::max(type.min_exponent, -28)) : highest;
  for (double& x : data) x = x / std::max(-tensor.sorted.front(), tensor.sorted.back()) * end;
}

void apply(const TensorModel& tensor, Pattern pattern, int64_t width, Random& random, Data& data) {
  using enum Pattern;
  const Data& sorted = tensor.sorted;
  const std::size_t middle = sorted.size() / 2;
  const double largest = std::max(-sorted.front(), sorted.back());
  // Small weights get as far as data of the usual size does.
  const double reach = std::max(largest, 1.0);
  const auto changed = [&](int64_t i) -> double {
    const double x = data[i];
    switch (pattern) {
      case tiny:
        return x / 1024;
      // Its squares pass float16's range, and its exponential that of float32.
      case large:
        return x * 128 * reach / largest;
      case vast:
        return x / largest * 0x1p17;
      case remote:
        return x - 4096 * reach;
      case coarse:
        return x;
      case far_above:
        return x + 16 * reach;
      case far_below:
        return x - 32 * reach;
      case early_spike:
        return i == 0 ? 128 * reach : x;
      case late_spike:
        return i + 1 == std::ssize(data) ? 128 * reach : x;
      case equal_rows:
        return data[i % width];
      case flat_rows:
        return data[i - i % width];
      case zero_rows:
        return i / width % 2 == 0 ? 0 : x;
      case ties:
        return sorted[x < sorted[middle] ? middle - sorted.size() / 4 : middle + sorted.size() / 4];
      case small_integers:
        return std::round(x / largest * 4);
      case infinite:
        return i / width % 2 == 0 && i % width < (width + 1) / 2 ? -HUGE_VAL : x;
      case any_bits:
        return static_cast<double>(random.between(static_cast<int64_t>(sorted.front()),
                                                  static_cast<int64_t>(sorted.back())));
      case lowest:
        return sorted.front();
      case highest:
        return sorted.back();
      default:
        return other_than(x, tensor.dtype, random);
    }
  };
  for (int64_t i = 0; i < std::ssize(data); ++i) data[i] = changed(i);
}

}  // namespace

Data draw_values(const TensorModel& tensor, const Dims& shape, std::optional<Pattern> pattern,
                 Random random) {
  const int64_t width = shape.empty() ? 1 : std::max<int64_t>(shape.back(), 1);
  int64_t count = element_count(shape);
  if (count > kMostDrawn && !tensor.triangle && !pattern && tensor.content != Content::table)
    count = std::min(count, (kDrawnOfMore / width | 1) * width);
  Data data = tensor.content == Content::table
                  ? from_table(tensor, shape, count, pattern == Pattern::coarse)
                  : Data(count);
  for (int64_t i = 0; i < count && tensor.content != Content::table; ++i)
    data[i] = draw_one(tensor.sorted, tensor.content == Content::noise, random);
  if (tensor.triangle) cut_to_triangle(*tensor.triangle, width, random, data);
  if (is_minifloat(tensor.dtype) && (pattern == Pattern::tiny || pattern == Pattern::large)) {
    scale_to_end(tensor, pattern == Pattern::tiny, data);
  } else if (pattern) {
    apply(tensor, *pattern, width, random, data);
  }
  for (int64_t first = 0; first < count && tensor.rows != Rows::any; first += width)
    normalise(tensor, std::span(data).subspan(first, width));
  return data;
}

}  // namespace opgate::learning
