#include "engine/learning/indices.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <span>

namespace opgate::learning {
namespace {

using enum Pattern;

int64_t row_length(const Dims& shape) {
  return shape.empty() ? 1 : std::max<int64_t>(shape.back(), 1);
}

// Plain numbers, such as positions, stay among the example's.
Dims draw_positions(const TensorModel& tensor, const Dims& shape, bool are_large, Random& random) {
  constexpr int64_t kFar = 1 << 17;
  const auto low = static_cast<int64_t>(tensor.sorted.front());
  const auto high = static_cast<int64_t>(tensor.sorted.back());
  Dims data(element_count(shape));
  for (int64_t i = 0; i < std::ssize(data); ++i) {
    data[i] = tensor.order == Order::consecutive ? low + i % row_length(shape)
                                                 : random.between(low, high);
    if (are_large) data[i] += kFar;
  }
  return data;
}

// Two values change places, so what was distinct stays so.
void put(Dims& data, std::size_t place, int64_t value) {
  const int64_t old = data[place];
  for (int64_t& x : data) {
    if (x == value || x == old) x = x == value ? old : value;
  }
}

int64_t count_of_lengths(const TensorModel& tensor, const AxisSizes& sizes) {
  const Dims shape = tensor.shape_at(sizes);
  if (tensor.content == Content::prefixes) return element_count(shape) / row_length(shape);
  return element_count(shape) - (tensor.content == Content::offsets ? 1 : 0);
}

int64_t bound_of(const TensorModel& tensor, const AxisSizes& sizes) {
  if (tensor.content == Content::prefixes) return tensor.shape_at(sizes).back();
  return tensor.bound.empty() ? INT32_MAX : AxisExpression(tensor.bound).at(sizes);
}

// The pages of a bound that is a product, and then the usual tiles, the largest first.
Dims tiles_for(const TensorModel& tensor, const AxisSizes& sizes, int64_t longest) {
  Dims tiles;
  if (const std::size_t times = tensor.bound.find('*');
      times != std::string::npos && tensor.bound.find('(') == std::string::npos)
    tiles = {AxisExpression(tensor.bound.substr(times + 1)).at(sizes),
             AxisExpression(tensor.bound.substr(0, times)).at(sizes)};
  for (int64_t tile = 256; tile >= 4; tile /= 2) {
    if (tile < longest && (tile >= 16 || tiles.empty())) tiles.push_back(tile);
  }
  std::erase(tiles, 0);
  return tiles.empty() ? Dims{1} : tiles;
}

// Changes as few of the lengths as it can, until they have that sum.
bool settle_sum(Dims& lengths, int64_t total, const Dims& limits, Random& random) {
  int64_t missing = total - std::reduce(lengths.begin(), lengths.end());
  for (const int64_t place : random.distinct(std::ssize(lengths), std::ssize(lengths))) {
    int64_t& length = lengths[place];
    if (length == 0) continue;
    const int64_t change = std::clamp(missing, 1 - length, limits[place] - length);
    length += change;
    missing -= change;
  }
  return missing == 0;
}

// Nothing where its bound leaves no room for them.
std::optional<Dims> draw_slots(const TensorModel& tensor, const Dims& shape, int64_t limit,
                               std::optional<Pattern> pattern, const Dims& taken, Random& random) {
  const int64_t count = element_count(shape);
  const int64_t width = row_length(shape);
  const bool runs_on = tensor.order == Order::consecutive && pattern != shuffled && taken.empty();
  int64_t distinct = tensor.repeats == Repeats::not_in_a_row || runs_on ? width : 1;
  if (tensor.repeats == Repeats::never) distinct = pattern == crowded ? width : count;
  const int64_t room = limit - std::ssize(taken);
  if (distinct > room || static_cast<double>(limit - 1) > info(tensor.dtype).highest) return {};
  const int64_t choices = pattern == crowded ? std::min(room, distinct + 1) : room;
  int64_t start = room - distinct;
  if (pattern != ends) start = std::min(start, static_cast<int64_t>(tensor.sorted.front()));
  Dims data;
  while (std::ssize(data) < count) {
    Dims part = random.distinct(distinct, choices);
    if (runs_on) std::iota(part.begin(), part.end(), start);
    std::ranges::copy(part, std::back_inserter(data));
  }
  for (const int64_t gap : std::set(taken.begin(), taken.end())) {
    for (int64_t& x : data) x += static_cast<int64_t>(x >= gap);
  }
  if (pattern == ends && !runs_on) {
    put(data, 0, limit - 1);
    if (data.back() != data.front()) put(data, data.size() - 1, 0);
  }
  return data;
}

void put_padding(const TensorModel& tensor, const Dims& shape, std::optional<Pattern> pattern,
                 Dims& data) {
  const auto value = static_cast<int64_t>(tensor.padding.value_or(-1));
  if (tensor.pads_all) {
    if (pattern == padding) std::ranges::fill(data, value);
  } else if (pattern == padding || (tensor.padding && tensor.sorted.front() < 0 && !pattern)) {
    // In a table, padding ends a row.
    const int64_t pitch = shape.size() > 1 && shape.back() > 1 ? 2 * shape.back() : 3;
    for (int64_t i = std::ssize(data) - 1; i >= (pattern ? 0 : 1); i -= pitch) data[i] = value;
  }
}

// With the sum or the order that the tensor needs.
std::optional<Dims> settled(const TensorModel& tensor, Dims lengths, int64_t bound,
                            const Dims& limits, Random& random) {
  if (tensor.content > Content::lengths) {
    if (!settle_sum(lengths, bound, limits, random)) return {};
  } else if (tensor.order != Order::any && tensor.within < 0) {
    std::ranges::sort(lengths);
  }
  return lengths;
}

int64_t near_an_edge(Pattern pattern, int64_t tile, int64_t usual, Random& random) {
  return tile * random.between(1, std::max<int64_t>((usual - 1) / tile, 1)) +
         (pattern == past_edges ? 1 : 0) - (pattern == before_edges ? 1 : 0);
}

}  // namespace

std::optional<Dims> draw_indices(const TensorModel& tensor, const AxisSizes& sizes,
                                 std::optional<Pattern> pattern, const Dims& taken, Random random) {
  const Dims shape = tensor.shape_at(sizes);
  const int64_t count = element_count(shape);
  const int64_t width = row_length(shape);
  if (count == 0) return Dims();
  auto data = tensor.bound.empty()
                  ? draw_positions(tensor, shape, pattern == large, random)
                  : draw_slots(tensor, shape, bound_of(tensor, sizes), pattern, taken, random);
  if (!data) return {};
  for (int64_t first = 0; first < count && tensor.order == Order::rising; first += width) {
    std::ranges::sort(std::span(*data).subspan(first, width));
  }
  if (tensor.order == Order::rising && tensor.sorted.front() == 0 && taken.empty())
    put(*data, 0, 0);
  put_padding(tensor, shape, pattern, *data);
  return data;
}

std::optional<Dims> draw_lengths(const TensorModel& tensor, const AxisSizes& sizes,
                                 std::optional<Pattern> pattern, Dims limits, Random random) {
  const int64_t count = count_of_lengths(tensor, sizes);
  const int64_t bound = bound_of(tensor, sizes);
  const bool is_sum = tensor.content > Content::lengths;
  if (count < 0 || (!limits.empty() && std::ssize(limits) != count)) return {};
  limits.resize(count, bound);
  // Lengths may have to reach something else, so plain ones are no shorter than the example's.
  const auto least =
      tensor.content == Content::lengths ? static_cast<int64_t>(tensor.sorted.front()) : 1;
  const bool seeks_edges = pattern == at_edges || pattern == past_edges || pattern == before_edges;
  const bool has_gaps = pattern == empty && count > 1;
  Dims lengths(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t limit = limits[i] = std::min({limits[i], bound, tensor.longest});
    const int64_t usual =
        is_sum ? std::min(limit, std::max<int64_t>(1, 2 * bound / count - 1)) : limit;

    int64_t length = random.between(std::max<int64_t>(std::min(least, usual / 2), 1),
                                    std::max<int64_t>(usual, 1));
    if (pattern == full) length = is_sum ? bound / count : limit;
    if (pattern == shortest) length = 1;
    if (seeks_edges) {
      const Dims tiles = tiles_for(tensor, sizes, is_sum ? bound - count + 1 : limit);
      length =
          near_an_edge(pattern.value_or(at_edges), tiles[i % std::ssize(tiles)], usual, random);
    }
    lengths[i] = has_gaps && i % 2 == 0 ? 0 : std::min(std::max<int64_t>(length, 1), limit);
  }
  return settled(tensor, std::move(lengths), bound, limits, random);
}

bool are_legal_lengths(const TensorModel& tensor, const AxisSizes& sizes, const Dims& lengths,
                       const Dims& limits) {
  const int64_t bound = bound_of(tensor, sizes);
  const auto is_short = [&](int64_t length) { return length <= std::min(bound, tensor.longest); };
  return std::ssize(lengths) == count_of_lengths(tensor, sizes) &&
         std::ranges::all_of(lengths, is_short) &&
         (limits.empty() || std::ranges::equal(lengths, limits, std::less_equal())) &&
         (tensor.content <= Content::lengths ||
          std::reduce(lengths.begin(), lengths.end()) == bound);
}

std::vector<double> values_for(const TensorModel& tensor, const AxisSizes& sizes,
                               const Dims& lengths) {
  std::vector<double> data;
  if (tensor.content == Content::prefixes) {
    // What is kept is 0 beside a negative number, and else the larger value. It may come last.
    const bool kept_first = tensor.values.front() > tensor.values.back();
    const int64_t width = bound_of(tensor, sizes);
    for (const int64_t length : lengths) {
      const int64_t run = kept_first ? length : width - length;
      data.insert(data.end(), run, tensor.values.front());
      data.insert(data.end(), width - run, tensor.values.back());
    }
    return data;
  }
  data.assign(lengths.begin(), lengths.end());
  if (tensor.content < Content::offsets) return data;
  std::partial_sum(data.begin(), data.end(), data.begin());
  if (tensor.content != Content::ends) data.insert(data.begin(), 0);
  if (tensor.content == Content::starts) data.pop_back();
  return data;
}

}  // namespace opgate::learning
