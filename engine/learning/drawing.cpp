#include "engine/learning/drawing.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace opgate::learning {
namespace {

using enum Pattern;
using Data = std::vector<double>;

constexpr int64_t kTile = 16;

int64_t width_of(const Dims& shape) {
  return shape.empty() ? 1 : std::max<int64_t>(shape.back(), 1);
}

Data draw_values(const TensorModel& tensor, int64_t count, Random& random) {
  constexpr int64_t kSteps = 1024;
  const Data& sorted = tensor.sorted;
  Data data(count);
  for (double& value : data) {
    const int64_t place = random.between(0, (std::ssize(sorted) - 1) * kSteps);
    const double low = sorted[place / kSteps];
    const double high = sorted[(place + kSteps - 1) / kSteps];
    const double share = static_cast<double>(place % kSteps) / kSteps;
    value = std::lerp(low, high, tensor.content == Content::noise ? share : std::round(share));
  }
  return data;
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

double quartile_beside(const Data& sorted, double x) {
  const std::size_t middle = sorted.size() / 2;
  return sorted[x < sorted[middle] ? middle - sorted.size() / 4 : middle + sorted.size() / 4];
}

void apply_to_values(const TensorModel& tensor, Pattern pattern, int64_t width, Data& data) {
  const double largest = std::max(-tensor.sorted.front(), tensor.sorted.back());
  for (int64_t i = 0; i < std::ssize(data); ++i) {
    double& x = data[i];
    if (pattern == tiny) x /= 1024;
    // Its squares pass float16's range. A gate of one sign only has to pass that of exp().
    if (pattern == large) x *= tensor.is_signed() ? 128 : 32;
    if (pattern == far_above || pattern == far_below)
      x += (pattern == far_above ? 16 : -16) * largest;
    if (pattern == equal_rows) x = data[i % width];
    if (pattern == zero_rows && i / width % 2 == 0) x = 0;
    if (pattern == ties) x = quartile_beside(tensor.sorted, x);
  }
  if (pattern == early_spike && !data.empty()) data.front() = 16 * largest;
  if (pattern == late_spike && !data.empty()) data.back() = 16 * largest;
}

std::optional<Data> draw_indices(const TensorModel& tensor, const Dims& shape, int64_t limit,
                                 std::optional<Pattern> pattern, Random& random) {
  const int64_t count = element_count(shape);
  int64_t unique_count = 1;
  if (tensor.repeats == Repeats::not_in_a_row) unique_count = width_of(shape);
  if (tensor.repeats == Repeats::never) unique_count = count;
  if (unique_count > limit) return {};
  Data data;
  while (std::ssize(data) < count)
    std::ranges::copy(random.distinct(unique_count, limit), std::back_inserter(data));
  // Two values change places, so what was distinct stays so.
  const auto put = [&](std::size_t place, double value) {
    const double old = data[place];
    for (double& x : data) {
      if (x == value || x == old) x = x == value ? old : value;
    }
  };
  if (pattern == ends) {
    put(0, static_cast<double>(limit - 1));
    if (data.back() != data.front()) put(data.size() - 1, 0);
  }
  if (tensor.is_rising) std::ranges::sort(data);
  const bool is_padded =
      pattern == padding || (tensor.sorted.front() < 0 && shape.size() == 1 && !pattern);
  for (int64_t i = count % 2; is_padded && i + 1 < count; i += 2)
    data[i + 1] = tensor.padding.value_or(-1);
  return data;
}

// One for each element, or for each gap between offsets.
Data draw_lengths(const TensorModel& tensor, int64_t count, int64_t bound,
                  std::optional<Pattern> pattern, Random& random) {
  Data data(count);
  for (int64_t i = 0; i < count; ++i) {
    int64_t length = random.between(1, bound);
    if (pattern == full) length = bound;
    if (pattern == shortest) length = 1;
    if (pattern == tile_edges)
      length =
          std::clamp<int64_t>((length + kTile - 1) / kTile * kTile + (i + 1) % 3 - 1, 1, bound);
    data[i] = static_cast<double>(length);
  }
  if (tensor.is_rising) std::ranges::sort(data);
  return data;
}

// The ends of so many parts of the bound, after a 0.
std::optional<Data> draw_offsets(int64_t parts, int64_t bound, std::optional<Pattern> pattern,
                                 Random& random) {
  const int64_t filled = pattern == one_empty ? parts - 1 : parts;
  if (filled < 1 || filled > bound) return {};
  Data offsets{0, static_cast<double>(bound)};
  Dims cuts = random.distinct(filled - 1, bound - 1);
  for (int64_t i = 0; i < std::ssize(cuts); ++i) {
    int64_t end = cuts[i] + 1;
    if (pattern == shortest) end = i + 1;
    if (pattern == tile_edges && filled * kTile <= bound) end = (i + 1) * kTile;
    offsets.push_back(static_cast<double>(end));
  }
  if (pattern == one_empty) offsets.push_back(offsets[offsets.size() / 2]);
  std::ranges::sort(offsets);
  return offsets;
}

std::optional<Data> draw_tensor(const TensorModel& tensor, const Dims& sizes,
                                std::optional<Pattern> pattern, Random random) {
  const Dims shape = tensor.shape_at(sizes);
  const int64_t count = element_count(shape);
  const int64_t bound = tensor.bound_at(sizes);
  if (tensor.content == Content::unknown) return tensor.sample.values;
  // While the bound is not known, 1 is legal as an index and as a length.
  if (tensor.content == Content::index && tensor.bound.empty()) return Data(count, 1);
  if (tensor.content == Content::index) return draw_indices(tensor, shape, bound, pattern, random);
  if (tensor.content == Content::lengths)
    return draw_lengths(tensor, count, bound, pattern, random);
  if (tensor.content == Content::offsets) return draw_offsets(count - 1, bound, pattern, random);
  if (tensor.content == Content::counts) {
    auto offsets = draw_offsets(count, bound, pattern, random);
    if (!offsets) return {};
    std::adjacent_difference(offsets->begin(), offsets->end(), offsets->begin());
    return Data(offsets->begin() + 1, offsets->end());
  }
  Data data = draw_values(tensor, count, random);
  const int64_t width = width_of(shape);
  if (pattern) apply_to_values(tensor, *pattern, width, data);
  for (int64_t first = 0; first < count && tensor.rows != Rows::any; first += width)
    normalise(tensor, std::span(data).subspan(first, width));
  return data;
}

// NaN in the slots that no index names, or beyond each length.
void poison_unread(const Model& model, std::size_t place, Drawn& drawn) {
  const TensorModel& guide = model.tensors[place];
  const Data& named = drawn.data[place];
  for (std::size_t other = 0; other < model.tensors.size() && guide.bound.size() == 1; ++other) {
    const TensorModel& tensor = model.tensors[other];
    const auto axis = std::ranges::find(tensor.sizes, guide.bound.front()) - tensor.sizes.begin();
    const bool is_index = guide.content == Content::index;
    if (axis == std::ssize(tensor.sizes) || !is_float(tensor.sample.dtype) ||
        tensor.sample.role != Role::input ||
        (!is_index && (axis == 0 || guide.sizes != std::vector{tensor.sizes.front()})))
      continue;
    const Dims& shape = drawn.shapes[other];
    const Dims pitches = row_major_strides(shape);
    std::vector<bool> is_named(shape[axis]);
    for (const double index : named) {
      if (is_index && index >= 0) is_named[static_cast<std::size_t>(index)] = true;
    }
    for (int64_t i = 0; i < std::ssize(drawn.data[other]); ++i) {
      const int64_t position = i / pitches[axis] % shape[axis];
      if (is_index ? !is_named[position] : static_cast<double>(position) >= named[i / pitches[0]])
        drawn.data[other][i] = NAN;
    }
  }
}

int64_t longest_in(const TensorModel& tensor, Data data) {
  if (tensor.content == Content::offsets)
    std::adjacent_difference(data.begin(), data.end(), data.begin());
  return static_cast<int64_t>(std::ranges::max(data));
}

}  // namespace

std::vector<Pattern> patterns_for(const TensorModel& tensor) {
  if (tensor.twin >= 0) return {};
  if (tensor.content == Content::index)
    return tensor.padding ? std::vector{ends, unread_nan, padding} : std::vector{ends, unread_nan};
  // An average over no keys has no value that kernels agree on.
  if (tensor.content == Content::lengths) return {full, shortest, tile_edges, unread_nan};
  if (tensor.has_lengths()) return {shortest, tile_edges, one_empty};
  if (tensor.content != Content::noise) return {};
  if (!tensor.may_be_scaled()) return {equal_rows, ties};
  if (!tensor.is_signed()) return {tiny, large, equal_rows, ties};
  return {tiny, large, far_above, far_below, early_spike, late_spike, equal_rows, zero_rows, ties};
}

std::optional<Drawn> draw(const Model& model, const Dims& sizes, const Patterns& patterns,
                          uint64_t key) {
  Drawn drawn{.values = model.values};
  for (const TensorModel& tensor : model.tensors) {
    const auto pattern = patterns.find(drawn.data.size());
    auto data =
        tensor.twin >= 0
            ? drawn.data[tensor.twin]
            : draw_tensor(tensor, sizes,
                          pattern != patterns.end() ? std::optional(pattern->second) : std::nullopt,
                          Random(derive_key(key, "", tensor.sample.name)));
    drawn.shapes.push_back(tensor.shape_at(sizes));
    if (!data || std::ssize(*data) != element_count(drawn.shapes.back())) return {};
    drawn.data.push_back(std::move(*data));
  }
  for (const auto& [place, pattern] : patterns) {
    if (pattern == unread_nan) poison_unread(model, place, drawn);
  }
  for (const Tie& tie : model.ties)
    drawn.values[tie.name] =
        tie.longest_of < 0 ? tie.size.at(sizes)
                           : longest_in(model.tensors[tie.longest_of], drawn.data[tie.longest_of]);
  return drawn;
}

}  // namespace opgate::learning
