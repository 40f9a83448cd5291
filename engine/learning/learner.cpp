#include "engine/learning/learner.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "engine/learning/axes.h"
#include "engine/learning/drawing.h"
#include "engine/learning/profile.h"

namespace opgate::learning {
namespace {

using Bound = std::vector<Size>;

std::optional<Answer> ask_at(const Model& model, const Dims& sizes, const Oracle& oracle) {
  const auto drawn = draw(model, sizes, {}, 0);
  return drawn ? oracle(model, *drawn) : std::nullopt;
}

bool has_size(const Model& model, double size) {
  return std::ranges::any_of(model.tensors, [&](const TensorModel& tensor) {
    return std::ranges::count(tensor.sample.shape, static_cast<int64_t>(size)) > 0;
  });
}

void find_totals(Model& model) {
  for (TensorModel& tensor : model.tensors) {
    const std::vector<double>& values = tensor.sample.values;
    if (tensor.content != Content::index || tensor.sizes.size() != 1 || values.size() < 2 ||
        tensor.padding)
      continue;
    const bool are_offsets = values.front() == 0 && std::ranges::is_sorted(values);
    const double total = are_offsets ? values.back() : std::reduce(values.begin(), values.end());
    if (total < static_cast<double>(values.size()) || !has_size(model, total)) continue;
    tensor.content = are_offsets ? Content::offsets : Content::counts;
    tensor.bound = {{static_cast<int64_t>(total)}};
  }
}

Model profiled(const Lesson& lesson) {
  Model model{.values = lesson.values};
  for (const Sample& sample : lesson.samples) {
    TensorModel tensor = profile_of(sample);
    const auto twin = std::ranges::find_if(model.tensors, [&](const TensorModel& other) {
      return other.sample.shape == sample.shape && other.sample.values == sample.values &&
             sample.values.size() > 1;
    });
    if (twin != model.tensors.end() && tensor.content != Content::levels)
      tensor.twin = static_cast<int>(twin - model.tensors.begin());
    model.tensors.push_back(std::move(tensor));
  }
  find_totals(model);
  return model;
}

// Says whether each whole number is explained, or else is one that the reference heeds.
bool tie_numbers(Model& model, const Oracle& oracle) {
  Drawn example{.values = model.values};
  for (const TensorModel& tensor : model.tensors) {
    example.shapes.push_back(tensor.sample.shape);
    example.data.push_back(tensor.sample.values);
  }
  for (const auto& [name, value] : model.values) {
    const auto* number = std::get_if<int64_t>(&value.value);
    if (number == nullptr || *number < 2) continue;
    const auto longest = std::ranges::find_if(model.tensors, [&](const TensorModel& tensor) {
      std::vector<double> lengths = tensor.sample.values;
      if (tensor.content == Content::offsets)
        std::adjacent_difference(lengths.begin(), lengths.end(), lengths.begin());
      return tensor.content >= Content::index && tensor.content <= Content::counts &&
             std::ranges::max(lengths) == static_cast<double>(*number);
    });
    Drawn other = example;
    other.values[name] = *number - 1;
    const bool is_heeded = oracle(model, other) != oracle(model, example);
    if (longest != model.tensors.end() && !is_heeded) {
      model.ties.push_back({name, {}, static_cast<int>(longest - model.tensors.begin())});
    } else if (has_size(model, static_cast<double>(*number))) {
      model.ties.push_back({name, {*number}});
    } else if (!is_heeded) {
      return false;
    }
  }
  return true;
}

// Small, and unlike each other, so that one bound cannot pass for another.
Dims telling_sizes(const Model& model, const Oracle& oracle) {
  constexpr std::array kPrimes{5, 7, 11, 13, 17, 19, 23, 29, 31, 37};
  Dims sizes = model.example_sizes();
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    Dims other = sizes;
    other[axis] = model.axes[axis].step * kPrimes.at(axis % kPrimes.size());
    if (ask_at(model, other, oracle)) sizes = other;
  }
  return sizes;
}

// The sizes, and then the products of two, that the example's values stay within.
std::vector<Bound> bounds_for(const Model& model, const TensorModel& tensor) {
  std::vector<Size> sizes;
  for (const TensorModel& other : model.tensors) {
    for (const Size& size : other.sizes) {
      if (size != Size{1} && std::ranges::count(sizes, size) == 0) sizes.push_back(size);
    }
  }
  for (const auto& value : model.values) {
    const auto* number = std::get_if<int64_t>(&value.second.value);
    if (number != nullptr && *number > 1) sizes.push_back({*number});
  }
  std::vector<Bound> bounds;
  bounds.reserve(sizes.size());
  for (const Size& size : sizes) bounds.push_back({size});
  for (auto first = sizes.begin(); first != sizes.end(); ++first) {
    for (auto second = first + 1; second != sizes.end(); ++second)
      bounds.push_back({*first, *second});
  }
  std::erase_if(bounds, [&](const Bound& bound) {
    return static_cast<double>(TensorModel{.bound = bound}.bound_at(model.example_sizes())) <
           tensor.sorted.back();
  });
  return bounds;
}

// Fills one tensor, and its twins, with one number.
void fill(const Model& model, std::size_t place, int64_t value, Drawn& drawn) {
  for (std::size_t other = 0; other < model.tensors.size(); ++other) {
    if (other == place || std::cmp_equal(model.tensors[other].twin, place))
      std::ranges::fill(drawn.data[other], value);
  }
}

// An index is refused at its bound, or then names nothing. A length is taken, and no longer one
// tells.
bool find_bound(Model& model, std::size_t place, const Dims& sizes, const Oracle& oracle) {
  TensorModel& tensor = model.tensors[place];
  // These sizes may leave no room for distinct indices.
  Model roomy = model;
  for (TensorModel& each : roomy.tensors) each.repeats = Repeats::allowed;
  auto drawn = draw(roomy, sizes, {}, 0);
  const auto with = [&](int64_t value) -> std::optional<Answer> {
    if (!drawn) return {};
    fill(model, place, value, *drawn);
    return oracle(model, *drawn);
  };
  for (const Bound& bound : bounds_for(model, tensor)) {
    const int64_t limit = TensorModel{.bound = bound}.bound_at(sizes);
    const auto below = with(limit - 1);
    const auto at = below ? with(limit) : std::nullopt;
    if (!below || at == below) continue;
    const auto beyond = at ? with(limit + 1) : std::nullopt;
    if (beyond && beyond != at) continue;
    const auto negative = with(-1);
    const bool is_index = !at || at == negative;
    if (is_index && static_cast<double>(TensorModel{.bound = bound}.bound_at(
                        model.example_sizes())) == tensor.sorted.back())
      continue;
    tensor.bound = bound;
    if (!is_index) tensor.content = Content::lengths;
    // Python would take -1 for the last.
    if (is_index && negative && negative != below && negative != with(0) && !tensor.padding)
      tensor.padding = -1;
    return is_index || !tensor.padding;
  }
  // It is a plain number, such as a position, if one far beyond every size still tells.
  constexpr int64_t kFar = 1 << 16;
  const auto far = with(kFar);
  const auto farther = with(2 * kFar + 1);
  tensor.content = Content::levels;
  return far && farther && far != farther;
}

bool find_bounds(Model& model, const Oracle& oracle) {
  const Dims sizes = telling_sizes(model, oracle);
  for (std::size_t place = 0; place < model.tensors.size(); ++place) {
    const TensorModel& tensor = model.tensors[place];
    if (tensor.content == Content::index && tensor.twin < 0 &&
        !find_bound(model, place, sizes, oracle))
      return false;
  }
  // Nothing shows how two sets of lengths must relate, as those of queries and keys do.
  return std::ranges::count_if(model.tensors, [](const TensorModel& each) {
           return each.has_lengths() && each.twin < 0;
         }) < 2;
}

// A number such as a position or a window may have to stay within an axis.
void keep_room_for_numbers(Model& model) {
  for (const auto& [name, value] : model.values) {
    const auto* number = std::get_if<int64_t>(&value.value);
    if (number == nullptr || *number < 2 || std::ranges::count(model.ties, name, &Tie::name) > 0)
      continue;
    for (FreeAxis& axis : model.axes) {
      if (*number < axis.example) axis.low = std::max(axis.low, *number + 1);
    }
  }
}

}  // namespace

Model learn(const Lesson& lesson, const Oracle& oracle) {
  Model model = profiled(lesson);
  Model as_given = model;
  std::set<int64_t> pinned(lesson.pinned.begin(), lesson.pinned.end());
  for (TensorModel& tensor : as_given.tensors) {
    if (tensor.content == Content::unknown)
      pinned.insert(tensor.sample.shape.begin(), tensor.sample.shape.end());
    if (tensor.content >= Content::index) tensor.content = Content::unknown;
    tensor.bound.clear();
  }
  if (!tie_numbers(model, oracle) || !ask_at(model, {}, oracle)) return as_given;
  find_axes(model, pinned, oracle);
  if (!find_bounds(model, oracle) || !ask_at(model, model.example_sizes(), oracle)) return as_given;
  keep_room_for_numbers(model);
  return model;
}

}  // namespace opgate::learning
