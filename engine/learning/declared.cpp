#include "engine/learning/declared.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>

namespace opgate::learning {
namespace {

std::string in_quotes(const std::string& text) { return repr(Literal(text)); }

// As G is in "G*H".
bool is_only_a_factor(const Model& model, const std::string& axis) {
  return std::ranges::all_of(model.tensors, [&](const TensorModel& tensor) {
    return std::ranges::all_of(tensor.axes, [&](const std::string& size) {
      return size.starts_with(axis + "*") ||
             std::ranges::count(AxisExpression(size).names(), axis) == 0;
    });
  });
}

std::string entry_of(const TensorModel& tensor) {
  std::vector<std::string> keys{fmt::format("'shape': '{}'", fmt::join(tensor.axes, " "))};
  if (tensor.content == Content::given) return "{'fixed': True}";
  if (tensor.rows != Rows::any && tensor.row_norm == 1)
    keys.push_back(
        fmt::format("'rows': '{}'", kRowNames.at(static_cast<std::size_t>(tensor.rows))));
  if (!tensor.bound.empty() && tensor.content != Content::starts)
    keys.push_back(fmt::format("'{}': '{}'",
                               kBoundNames.at(static_cast<std::size_t>(tensor.content) -
                                              static_cast<std::size_t>(Content::index)),
                               tensor.bound));
  if (tensor.content == Content::index && !tensor.bound.empty()) {
    if (tensor.repeats != Repeats::allowed)
      keys.emplace_back(tensor.repeats == Repeats::never ? "'distinct': True"
                                                         : "'distinct': 'rows'");
    if (tensor.padding && !tensor.pads_all)
      keys.push_back(fmt::format("'padding': {}", *tensor.padding));
  }
  if (keys.size() == 1) return fmt::format("'{}'", fmt::join(tensor.axes, " "));
  return fmt::format("{{{}}}", fmt::join(keys, ", "));
}

}  // namespace

void declare(TensorModel& tensor, const TensorDeclaration& declared) {
  if (declared.axes && declared.axes->size() == tensor.shape.size() &&
      std::ranges::count(*declared.axes, "...") == 0)
    tensor.axes = *declared.axes;
  tensor.has_declared_dtype = !declared.dtypes.empty();
  tensor.has_declared_range = declared.range.has_value();
  if (declared.is_fixed) tensor.content = Content::given;
  if (tensor.sorted.empty() || declared.is_fixed) return;
  if (declared.range && declared.bound.empty() && tensor.role != Role::output) {
    tensor.sorted = {declared.range->low, declared.range->high};
    tensor.content = Content::noise;
    tensor.triangle.reset();
  }
  if (!declared.rows.empty()) {
    tensor.rows =
        static_cast<Rows>(std::ranges::find(kRowNames, declared.rows) - kRowNames.begin());
    tensor.row_norm = 1;
  }
  if (declared.bound.empty()) return;
  tensor.content =
      static_cast<Content>(static_cast<int>(Content::index) +
                           (std::ranges::find(kBoundNames, declared.holds) - kBoundNames.begin()));
  tensor.bound = declared.bound;
  tensor.repeats = declared.distinct_in_rows ? Repeats::not_in_a_row : Repeats::allowed;
  if (declared.distinct) tensor.repeats = Repeats::never;
  tensor.padding = declared.padding;
}

void declare(Model& model, const Declarations& declarations, const AxisSizes& sizes) {
  for (TensorModel& tensor : model.tensors) {
    if (!declarations.tensors.contains(tensor.name)) continue;
    TensorDeclaration declared = declarations.tensors.at(tensor.name);
    const auto like = std::ranges::find(model.tensors, declared.shape_like, &TensorModel::name);
    if (like != model.tensors.end()) declared.axes = like->axes;
    declare(tensor, declared);
  }
  for (const Axis& axis : declarations.axes) {
    if (!sizes.contains(axis.name)) continue;
    const int64_t size = sizes.at(axis.name);
    // A tensor that stays as it is holds its axes.
    const bool is_held = std::ranges::any_of(model.tensors, [&](const TensorModel& each) {
      return each.content == Content::given && each.has_axis(axis.name);
    });
    model.axes.push_back(
        {.name = axis.name,
         .example = size,
         .base = size,
         .low = is_held ? size : axis.low,
         .high = is_held ? size : axis.high,
         .step = axis.step,
         .is_declared = true,
         .is_promised = !declarations.may_refuse,
         .is_ratio = declarations.may_refuse && is_only_a_factor(model, axis.name)});
  }
}

std::string kept_by(const Model& model) {
  std::vector<std::string> parts;
  std::set<int64_t> named;
  for (const TensorModel& tensor : model.tensors) {
    if (tensor.sorted.empty()) continue;
    if (tensor.content == Content::given)
      parts.push_back(fmt::format("the values of `{}`", tensor.name));
    for (std::size_t dim = 0; dim < tensor.shape.size(); ++dim) {
      if (tensor.shape[dim] > 1 && AxisExpression(tensor.axes[dim]).names().empty() &&
          named.insert(tensor.shape[dim]).second)
        parts.push_back(fmt::format("`{}.shape[{}]`", tensor.name, dim));
    }
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string declaration_of(const Model& model) {
  std::string text = "class Spec:\n    tensors = {\n";
  for (const TensorModel& tensor : model.tensors) {
    if (tensor.sorted.empty()) continue;
    text += fmt::format("        {}: {},\n", in_quotes(tensor.name), entry_of(tensor));
  }
  text += "    }\n";
  std::vector<std::string> entries;
  for (const FreeAxis& axis : model.axes) {
    std::vector<std::string> keys;
    if (axis.low > axis.step) keys.push_back(fmt::format("'min': {}", axis.low));
    if (axis.high < INT32_MAX) keys.push_back(fmt::format("'max': {}", axis.high));
    if (axis.step > 1) keys.push_back(fmt::format("'multiple': {}", axis.step));
    if (!keys.empty())
      entries.push_back(fmt::format("'{}': {{{}}}", axis.name, fmt::join(keys, ", ")));
  }
  if (!entries.empty()) text += fmt::format("    axes = {{{}}}\n", fmt::join(entries, ", "));
  return text;
}

}  // namespace opgate::learning
