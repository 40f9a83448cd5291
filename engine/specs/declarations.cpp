#include "engine/specs/declarations.h"

#include <algorithm>
#include <array>

#include "core/errors.h"

namespace opgate {
namespace {

// Sizes for the axes of a probe that are no widths. They differ, so that swapped axes show.
constexpr std::array kSmallSizes{3, 5, 2, 7};
constexpr int64_t kPoolSize = 41;
constexpr std::array kSweptSizes{1, 33, 257};

struct IndexRule {
  std::string parameter;
  std::string axis;
  bool is_distinct = false;
};

int64_t size_of_axis(const std::vector<Parameter>& parameters, const Call& call,
                     const std::string& axis) {
  for (const Parameter& parameter : parameters) {
    const auto place = std::ranges::find(parameter.axes, axis);
    const Tensor* tensor = place != parameter.axes.end() ? call.tensor(parameter.name) : nullptr;
    if (tensor != nullptr && tensor->layout.shape.size() == parameter.axes.size())
      return tensor->layout.shape[place - parameter.axes.begin()];
  }
  throw InvalidCase("INPUT_GEN_FAILURE",
                    "no tensor of the case has the axis {}, which indices are drawn for", axis);
}

SourcePtr draw_indices(const Tensor& tensor, const IndexRule& rule, int64_t limit, IndexFill fill,
                       Random& random) {
  const int64_t count = tensor.layout.elements();
  if ((rule.is_distinct ? count : std::min<int64_t>(count, 1)) > limit ||
      static_cast<double>(limit - 1) > info(tensor.dtype).highest)
    throw InvalidCase("INPUT_GEN_FAILURE", "{} cannot hold {}{} indices of {} for {} = {}",
                      tensor.label, count, rule.is_distinct ? " distinct" : "", tensor.dtype,
                      rule.axis, limit);
  Dims indices = rule.is_distinct ? random.distinct(count, limit) : Dims(count);
  for (int64_t i = 0; i < count; ++i) {
    if (fill == IndexFill::sequential) {
      indices[i] = i % limit;
    } else if (!rule.is_distinct) {
      indices[i] = random.between(0, limit - 1);
    }
  }
  return make_listed_source(tensor.dtype, std::vector<double>(indices.begin(), indices.end()));
}

void check_indices(const Tensor& tensor, const IndexRule& rule, int64_t limit) {
  Dims indices = integers_of(tensor);
  std::ranges::sort(indices);
  if (!indices.empty() && (indices.front() < 0 || indices.back() >= limit))
    throw InvalidCase("INPUT_GEN_FAILURE", "{} holds {}; it must be from 0 to {}, since {} is {}",
                      tensor.label, indices.front() < 0 ? indices.front() : indices.back(),
                      limit - 1, rule.axis, limit);
  if (const auto twice = std::ranges::adjacent_find(indices);
      rule.is_distinct && twice != indices.end())
    throw InvalidCase("INPUT_GEN_FAILURE", "{} holds {} twice; its indices must be distinct",
                      tensor.label, *twice);
}

void set_index_rules(OpSpec& spec, const std::vector<IndexRule>& rules) {
  spec.fill_indices = [rules, parameters = spec.parameters](Call& call, IndexFill fill,
                                                            Random& random) {
    for (const IndexRule& rule : rules) {
      if (Tensor* tensor = call.tensor(rule.parameter); tensor != nullptr && !tensor->data)
        tensor->data =
            draw_indices(*tensor, rule, size_of_axis(parameters, call, rule.axis), fill, random);
    }
  };
  spec.finish_inputs = [rules, parameters = spec.parameters](Call& call) {
    for (const IndexRule& rule : rules) {
      if (const Tensor* tensor = call.tensor(rule.parameter); tensor != nullptr && !tensor->given)
        check_indices(*tensor, rule, size_of_axis(parameters, call, rule.axis));
    }
  };
}

void declare_tensor(Parameter& parameter, const TensorDeclaration& declared) {
  parameter.axes = declared.axes.value_or(parameter.axes);
  parameter.shape_like = declared.shape_like;
  parameter.dtype_like = declared.dtype_like;
  parameter.optional = declared.optional;
  parameter.is_index = !declared.indexes.empty();
  parameter.dtypes = declared.dtypes;
  parameter.range = declared.range.value_or(parameter.range);
  if (!declared.role) return;
  parameter.role = *declared.role;
  parameter.is_unlisted = false;
}

void add_probe_hints(OpSpec& spec, const std::vector<IndexRule>& rules) {
  Variant small;
  Variant even;
  for (const Axis& axis : spec.axes) {
    if (axis.is_width) continue;
    const bool is_pool = std::ranges::count(rules, axis.name, &IndexRule::axis) > 0;
    const auto within = [&](int64_t size) { return std::clamp(size, axis.low, axis.high); };
    small.sizes[axis.name] =
        within(is_pool ? kPoolSize : kSmallSizes.at(even.sizes.size() % kSmallSizes.size()));
    even.sizes[axis.name] = within(is_pool ? kPoolSize - 1 : 4);
    for (const int64_t size : kSweptSizes)
      spec.probes.legal.push_back({.name = fmt::format("{}={}", axis.name, within(size)),
                                   .sizes = {{axis.name, within(size)}}});
  }
  if (!small.sizes.empty()) spec.probes.bases = {small, even};
}

}  // namespace

void apply_declarations(OpSpec& spec, const Declarations& declarations, const RuleTest& holds) {
  std::vector<IndexRule> rules;
  for (Parameter& parameter : spec.parameters) {
    if (declarations.values.contains(parameter.name))
      parameter.tried_values = declarations.values.at(parameter.name);
    if (!declarations.tensors.contains(parameter.name)) continue;
    const TensorDeclaration& declared = declarations.tensors.at(parameter.name);
    declare_tensor(parameter, declared);
    if (parameter.is_index) rules.push_back({parameter.name, declared.indexes, declared.distinct});
  }
  spec.axes = declarations.axes;
  for (const std::string& rule : declarations.constraints)
    spec.constraints.push_back({rule, std::bind_front(holds, rule)});
  spec.repeatable = declarations.repeatable;
  if (!rules.empty()) set_index_rules(spec, rules);
  add_probe_hints(spec, rules);
}

}  // namespace opgate
