#include "engine/learning/learnt_spec.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "core/errors.h"
#include "engine/learning/drawing.h"

namespace opgate::learning {
namespace {

// Each new shape may cost the kernel a compilation.
constexpr int64_t kShapes = 28;
// Beside the usual tiles, with the most telling first.
constexpr std::array kTriedSizes{17,  1,   67, 130, 33, 3, 257,  31,
                                 100, 127, 8,  513, 64, 2, 1031, 4099};
constexpr int64_t kBaseElements = int64_t{1} << 15, kMostElements = int64_t{1} << 17;
// A reference may loop over an axis, so one grows only so far beyond the example's.
constexpr int64_t kGrowth = 8, kLeastRoom = 260;
constexpr std::size_t kMostPatterned = 8;

std::string axis_name(std::size_t axis) { return text_of({.axis = static_cast<int>(axis)}); }

AxisSizes named(const Dims& sizes) {
  AxisSizes found;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) found[axis_name(axis)] = sizes[axis];
  return found;
}

int64_t legal_size(const FreeAxis& axis, int64_t size) {
  return (std::max(size, axis.low) + axis.step - 1) / axis.step * axis.step;
}

using Axes = std::vector<std::size_t>;

// Axes that are equal in the example. A kernel may well need them to stay so.
std::vector<Axes> families_of(const Model& model) {
  std::map<int64_t, Axes> by_size;
  for (std::size_t axis = 0; axis < model.axes.size(); ++axis)
    by_size[model.axes[axis].example].push_back(axis);
  std::vector<Axes> families;
  families.reserve(by_size.size());
  for (auto& entry : by_size) families.push_back(std::move(entry.second));
  return families;
}

Dims resized(const Model& model, Dims sizes, const Axes& axes, int64_t size) {
  for (const std::size_t axis : axes) sizes[axis] = legal_size(model.axes[axis], size);
  return sizes;
}

// The longest axes are halved until the tensors fit, but for those that are kept.
Dims fitted(const Model& model, Dims sizes, int64_t elements, const Axes& kept = {}) {
  while (model.elements_at(sizes) > elements) {
    std::pair<int64_t, Dims> best;
    for (const Axes& family : families_of(model)) {
      const int64_t half = sizes[family.front()] / 2;
      Dims other = resized(model, sizes, family, half);
      if (std::ranges::find_first_of(family, kept) == family.end() &&
          half > std::max<int64_t>(best.first, 1) &&
          model.elements_at(other) < model.elements_at(sizes) && draw(model, other, {}, 0))
        best = {half, std::move(other)};
    }
    if (best.first == 0) break;
    sizes = best.second;
  }
  return sizes;
}

// Other axes grow where distinct indices need the room.
Dims with_room(const Model& model, Dims sizes, const Axes& kept) {
  for (const TensorModel& tensor : model.tensors) {
    if (tensor.bound.empty() || tensor.content == Content::lengths ||
        tensor.repeats == Repeats::allowed)
      continue;
    const int axis = tensor.bound.front().axis;
    const int64_t count = tensor.repeats == Repeats::not_in_a_row
                              ? tensor.sizes.back().at(sizes)
                              : element_count(tensor.shape_at(sizes));
    while (axis >= 0 && std::ranges::count(kept, static_cast<std::size_t>(axis)) == 0 &&
           tensor.bound_at(sizes) <= count &&
           std::ranges::count(tensor.sizes, axis, &Size::axis) == 0)
      sizes[axis] *= 2;
  }
  return sizes;
}

// Nothing where that size would take too long, or leave no room for the indices.
std::optional<Variant> at_size(const Model& model, const Dims& base, const Axes& axes,
                               int64_t size) {
  const Dims sizes =
      fitted(model, with_room(model, resized(model, base, axes, size), axes), kMostElements, axes);
  if (size > std::max(kLeastRoom, kGrowth * model.axes[axes.front()].example) || sizes == base ||
      model.elements_at(sizes) > 4 * kMostElements || !draw(model, sizes, {}, 0))
    return {};
  std::vector<std::string> labels;
  for (const std::size_t axis : axes)
    labels.push_back(fmt::format("{}={}", axis_name(axis), sizes[axis]));
  return Variant{.name = fmt::format("{}", fmt::join(labels, ":")), .sizes = named(sizes)};
}

void add_sizes(const Model& model, const Dims& base, std::vector<Variant>& variants) {
  const std::vector<Axes> families = families_of(model);
  const int64_t each =
      std::max<int64_t>(3, kShapes / std::max<int64_t>(std::ssize(families), 1) - 1);
  for (const Axes& family : families) {
    std::set<std::string> tried;
    for (const int64_t size : kTriedSizes) {
      auto variant = std::ssize(tried) < each ? at_size(model, base, family, size) : std::nullopt;
      if (variant && tried.insert(variant->name).second) variants.push_back(std::move(*variant));
    }
    // Not 1, which a kernel could take for a broadcast.
    for (const std::size_t axis : family.size() > 1 ? family : Axes()) {
      for (const int64_t size :
           {std::max<int64_t>(base[axis] / 2, 2), base[axis] + 1 + base[axis] / 2}) {
        if (auto variant = at_size(model, base, {axis}, size))
          variants.push_back(std::move(*variant));
      }
    }
  }
}

Variant with_patterns(const Model& model, const Patterns& patterns) {
  std::vector<std::string> labels;
  Dims numbers;
  for (const auto& [place, pattern] : patterns) {
    labels.push_back(fmt::format("{}:{}", kPatternNames.at(static_cast<std::size_t>(pattern)),
                                 model.tensors[place].sample.name));
    numbers.insert(numbers.end(), {static_cast<int64_t>(place), static_cast<int64_t>(pattern)});
  }
  return {.name = fmt::format("{}", fmt::join(labels, "+")), .attributes = {{kPatterns, numbers}}};
}

void add_patterns(const Model& model, const Dims& base, std::vector<Variant>& variants) {
  std::vector<std::size_t> free;
  for (std::size_t place = 0; place < model.tensors.size(); ++place) {
    const TensorModel& tensor = model.tensors[place];
    if (place >= kMostPatterned && tensor.content == Content::noise) continue;
    for (const Pattern pattern : patterns_for(tensor))
      variants.push_back(with_patterns(model, {{place, pattern}}));
    if (tensor.may_be_scaled() && tensor.is_signed()) free.push_back(place);
  }
  // Their products are then all large, or all very negative.
  for (std::size_t i = 1; i < std::min<std::size_t>(free.size(), 3); ++i) {
    for (const Pattern pattern : {Pattern::far_above, Pattern::far_below})
      variants.push_back(with_patterns(model, {{free[0], Pattern::far_above}, {free[i], pattern}}));
  }
  // A softmax over one element hides no fault behind the noise of such products.
  for (const Axes& family : free.size() > 1 ? families_of(model) : std::vector<Axes>()) {
    const auto single = at_size(model, base, family, 1);
    if (!single) continue;
    Variant& both = variants.emplace_back(
        with_patterns(model, {{free[0], Pattern::far_above}, {free[1], Pattern::far_below}}));
    both.name += ":" + single->name;
    both.sizes = single->sizes;
  }
}

void add_dtypes(const Model& model, std::vector<Variant>& variants) {
  for (const DType dtype : {DType::bfloat16, DType::float16, DType::float32}) {
    Variant variant{.name = fmt::to_string(dtype)};
    for (const TensorModel& tensor : model.tensors) {
      const DType own = tensor.sample.dtype;
      if ((own == DType::bfloat16 || own == DType::float16) && own != dtype)
        variant.dtypes[tensor.sample.name] = dtype;
    }
    if (!variant.dtypes.empty()) variants.push_back(std::move(variant));
  }
}

void fill(const Model& model, Call& call, Random& random) {
  Dims sizes(model.axes.size());
  for (const TensorModel& tensor : model.tensors) {
    const Dims& shape = call.tensor(tensor.sample.name)->layout.shape;
    for (std::size_t i = 0; i < shape.size(); ++i) {
      if (const Size& size = tensor.sizes[i]; size.axis >= 0)
        sizes[size.axis] = (shape[i] - size.addend) / size.factor;
    }
  }
  Patterns patterns;
  if (const auto* given = std::get_if<Expression>(&call.argument(kPatterns).value)) {
    const auto numbers = given->value.items();
    for (std::size_t i = 0; i + 1 < numbers.size(); i += 2)
      patterns[numbers[i].integer().value_or(0)] =
          static_cast<Pattern>(numbers[i + 1].integer().value_or(0));
  }
  const auto drawn = draw(model, sizes, patterns, random.between(0, INT32_MAX));
  if (!drawn) throw InvalidCase("INPUT_GEN_FAILURE", "the sizes leave no room for the indices");
  for (std::size_t place = 0; place < model.tensors.size(); ++place) {
    Tensor& tensor = *call.tensor(model.tensors[place].sample.name);
    if (!drawn->data[place].empty())
      tensor.data = make_listed_source(tensor.dtype, drawn->data[place]);
  }
  for (const Tie& tie : model.ties)
    std::ranges::find(call.arguments, tie.name, &Argument::name)->value =
        Expression{drawn->values.at(tie.name)};
}

}  // namespace

OpSpec spec_of(const std::string& name, const Model& model) {
  OpSpec spec{.name = name, .torch = {.api_name = name}, .is_built_in = false};
  for (const TensorModel& tensor : model.tensors) {
    Parameter& parameter = spec.parameters.emplace_back(Parameter{.name = tensor.sample.name,
                                                                  .role = tensor.sample.role,
                                                                  .is_index = true,
                                                                  .is_passed = true,
                                                                  .keeps_layout = true});
    for (const Size& size : tensor.sizes) parameter.axes.push_back(text_of(size));
  }
  for (const auto& [value_name, value] : model.values) {
    Parameter& parameter =
        spec.parameters.emplace_back(Parameter{.name = value_name, .kind = Kind::expression});
    if (const auto* flag = std::get_if<bool>(&value.value))
      parameter.tried_values = {*flag, !*flag};
  }
  spec.parameters.push_back({.name = kPatterns, .kind = Kind::expression});
  for (const Parameter& parameter : spec.parameters)
    spec.torch.entries.push_back({.parameter = parameter.name});
  spec.torch.entries.back().fallback = 0;
  spec.fill_indices = [shared = std::make_shared<Model>(model)](Call& call, IndexFill /*fill*/,
                                                                Random& random) {
    fill(*shared, call, random);
  };

  const Dims base = fitted(model, model.example_sizes(), kBaseElements);
  spec.probes.bases = {{.sizes = named(base)}};
  spec.probes.legal = {{.name = "drawn", .attributes = {{kPatterns, 1}}}};
  add_sizes(model, base, spec.probes.legal);
  add_patterns(model, base, spec.probes.legal);
  add_dtypes(model, spec.probes.legal);
  return spec;
}

}  // namespace opgate::learning
