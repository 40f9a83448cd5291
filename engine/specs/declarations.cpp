#include "engine/specs/declarations.h"

#include <algorithm>
#include <array>

#include "core/errors.h"
#include "core/shape_rules.h"
#include "core/text.h"
#include "engine/learning/declared.h"
#include "engine/learning/indices.h"
#include "engine/learning/values.h"

namespace opgate {
namespace {

// Sizes for the axes of a probe that are no widths. They differ, so that swapped axes show.
constexpr std::array kSmallSizes{3, 5, 2, 7};
constexpr int64_t kPoolSize = 41;
constexpr std::array kSweptSizes{1, 33, 257};

using Declared = std::map<std::string, TensorDeclaration>;

int64_t bound_of(const TensorDeclaration& declared, const AxisSizes& sizes) {
  const AxisExpression bound(declared.bound);
  for (const std::string& axis : bound.names()) {
    if (!sizes.contains(axis))
      throw InvalidCase("INPUT_GEN_FAILURE",
                        "no tensor of the case has the axis {}, which indices are drawn for", axis);
  }
  return bound.at(sizes);
}

learning::TensorModel model_of(const Tensor& tensor, const TensorDeclaration& declared) {
  learning::TensorModel model{.dtype = tensor.dtype,
                              .shape = tensor.layout.shape,
                              .content = learning::Content::noise,
                              .sorted = {declared.rows == "probabilities" ? 0.01 : -1, 1}};
  learning::declare(model, declared);
  model.axes.clear();
  for (const int64_t size : model.shape) model.axes.push_back(std::to_string(size));
  return model;
}

// How many of its indices in turn must differ.
int64_t distinct_run(const Tensor& tensor, const TensorDeclaration& declared) {
  if (declared.distinct) return tensor.layout.elements();
  return declared.distinct_in_rows && !tensor.layout.shape.empty() ? tensor.layout.shape.back() : 1;
}

std::vector<double> draw_indices(const Tensor& tensor, const TensorDeclaration& declared,
                                 int64_t limit, IndexFill fill, Random& random) {
  const int64_t count = tensor.layout.elements();
  const int64_t run = distinct_run(tensor, declared);
  if (std::min(run, count) > limit || static_cast<double>(limit - 1) > info(tensor.dtype).highest)
    throw InvalidCase("INPUT_GEN_FAILURE", "{} cannot hold {}{} indices of {} for {} = {}",
                      tensor.label, count, run > 1 ? " distinct" : "", tensor.dtype, declared.bound,
                      limit);
  std::vector<double> indices;
  while (std::ssize(indices) < count) {
    for (const int64_t index : random.distinct(run, limit))
      indices.push_back(
          static_cast<double>(fill == IndexFill::sequential ? std::ssize(indices) % limit : index));
  }
  return indices;
}

std::vector<double> draw_declared(const Tensor& tensor, const TensorDeclaration& declared,
                                  const AxisSizes& sizes, IndexFill fill, Random& random) {
  if (declared.holds == "indexes")
    return draw_indices(tensor, declared, bound_of(declared, sizes), fill, random);
  const learning::TensorModel model = model_of(tensor, declared);
  const Random own(random.between(0, INT32_MAX));
  if (declared.holds.empty()) return learning::draw_values(model, model.shape, {}, own);
  const int64_t bound = bound_of(declared, sizes);
  const auto lengths = learning::draw_lengths(model, sizes, {}, {}, own);
  if (!lengths)
    throw InvalidCase("INPUT_GEN_FAILURE", "{} of shape {} cannot hold {} for {} = {}",
                      tensor.label, tuple_text(model.shape), declared.holds, declared.bound, bound);
  return learning::values_for(model, sizes, *lengths);
}

void check_indices(const Tensor& tensor, const TensorDeclaration& declared, int64_t limit) {
  const Dims all = integers_of(tensor);
  const int64_t run = distinct_run(tensor, declared);
  for (auto first = all.begin(); first != all.end(); first += run) {
    Dims indices(first, first + run);
    std::erase_if(indices,
                  [&](int64_t index) { return static_cast<double>(index) == declared.padding; });
    std::ranges::sort(indices);
    if (!indices.empty() && (indices.front() < 0 || indices.back() >= limit))
      throw InvalidCase("INPUT_GEN_FAILURE", "{} holds {}; it must be from 0 to {}, since {} is {}",
                        tensor.label, indices.front() < 0 ? indices.front() : indices.back(),
                        limit - 1, declared.bound, limit);
    if (const auto twice = std::ranges::adjacent_find(indices); twice != indices.end())
      throw InvalidCase("INPUT_GEN_FAILURE", "{} holds {} twice; its indices must be distinct",
                        tensor.label, *twice);
  }
}

void check_lengths(const Tensor& tensor, const TensorDeclaration& declared,
                   const AxisSizes& sizes) {
  const learning::TensorModel model = model_of(tensor, declared);
  const std::vector<double> values = tensor.data->read_as_double({0, tensor.layout.elements()});
  const Dims lengths = model.lengths_in(values);
  const int64_t bound = bound_of(declared, sizes);
  if (!learning::are_legal_lengths(model, sizes, lengths, {}) ||
      std::ranges::any_of(lengths, [](int64_t each) { return each < 0; }) ||
      (declared.holds == "offsets" && values.front() != 0))
    throw InvalidCase("INPUT_GEN_FAILURE", "{} holds {}; it must be {} for {} = {}", tensor.label,
                      excerpt(tuple_text(integers_of(tensor))), declared.holds, declared.bound,
                      bound);
}

void set_data_rules(OpSpec& spec, const Declared& declared) {
  // Calls each with a tensor whose values have a structure, its declaration, and the call's sizes.
  const auto for_each = [declared, shapes = OpSpec{.parameters = spec.parameters}](
                            Call& call, const auto& act) {
    Call copy = call;
    const AxisSizes sizes = apply_shape_rules(shapes, copy).sizes;
    for (const Parameter& parameter : shapes.parameters) {
      if (Tensor* tensor = parameter.is_index ? call.tensor(parameter.name) : nullptr;
          tensor != nullptr && !tensor->given)
        act(*tensor, declared.at(parameter.name), sizes);
    }
  };
  spec.fill_indices = [for_each](Call& call, IndexFill fill, Random& random) {
    for_each(call, [&](Tensor& tensor, const TensorDeclaration& own, const AxisSizes& sizes) {
      if (!tensor.data)
        tensor.data =
            make_listed_source(tensor.dtype, draw_declared(tensor, own, sizes, fill, random));
    });
  };
  spec.finish_inputs = [for_each](Call& call) {
    for_each(call, [&](const Tensor& tensor, const TensorDeclaration& own, const AxisSizes& sizes) {
      if (own.holds == "indexes") {
        check_indices(tensor, own, bound_of(own, sizes));
      } else if (!own.holds.empty()) {
        check_lengths(tensor, own, sizes);
      }
    });
  };
}

void declare_tensor(Parameter& parameter, const TensorDeclaration& declared) {
  parameter.axes = declared.axes.value_or(parameter.axes);
  parameter.shape_like = declared.shape_like;
  parameter.dtype_like = declared.dtype_like;
  parameter.optional = declared.optional;
  parameter.is_index = !declared.holds.empty() || !declared.rows.empty();
  parameter.dtypes = declared.dtypes;
  parameter.range = declared.range.value_or(parameter.range);
  if (!declared.role) return;
  parameter.role = *declared.role;
  parameter.is_unlisted = false;
}

void add_probe_hints(OpSpec& spec, const Declared& declared) {
  Variant small;
  Variant even;
  for (const Axis& axis : spec.axes) {
    if (axis.is_width) continue;
    const bool is_pool = std::ranges::any_of(
        declared, [&](const auto& each) { return each.second.bound == axis.name; });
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

// Those that keep every rule are dropped later.
void add_breaches(OpSpec& spec) {
  for (const Axis& axis : spec.constraints.empty() ? std::vector<Axis>() : spec.axes) {
    for (const int64_t size : {axis.low, axis.low + 36}) {
      if (axis.low < axis.high)
        spec.probes.invalid.push_back(
            {.name = fmt::format("{}={}", axis.name, size), .sizes = {{axis.name, size}}});
    }
  }
}

}  // namespace

OpSpec users_spec(const std::string& name) {
  // With even data every row has the same maximum, which hides faults of scales and selections.
  return {
      .name = name,
      .distribution = Distribution::uneven,
      .may_refuse = [](const Case& test,
                       const AxisSizes& /*sizes*/) { return test.is_probe() && !test.is_dense(); },
      .states_arguments = false,
      .states_values = false};
}

void apply_declarations(OpSpec& spec, const Declarations& declarations, const RuleTest& holds) {
  bool has_all_shapes = true;
  for (Parameter& parameter : spec.parameters) {
    if (declarations.values.contains(parameter.name))
      parameter.tried_values = declarations.values.at(parameter.name);
    const auto own = declarations.tensors.find(parameter.name);
    const bool is_declared = own != declarations.tensors.end();
    if (is_declared) declare_tensor(parameter, own->second);
    has_all_shapes &= !parameter.holds_tensors() ||
                      (is_declared && (own->second.axes || !own->second.shape_like.empty()));
  }
  spec.axes = declarations.axes;
  for (Axis& axis : spec.axes) {
    // Only what is learnt can resize the other tensors with it.
    axis.is_width &= has_all_shapes;
    if (axis.step > 1)
      spec.constraints.push_back({fmt::format("{} must be a multiple of {}", axis.name, axis.step),
                                  [axis](const AxisSizes& sizes) {
                                    return !sizes.contains(axis.name) ||
                                           sizes.at(axis.name) % axis.step == 0;
                                  },
                                  /*steers=*/true});
  }
  for (const std::string& rule : declarations.constraints)
    spec.constraints.push_back({rule, std::bind_front(holds, rule), /*steers=*/true});
  spec.repeatable = declarations.repeatable;
  if (declarations.may_refuse)
    spec.may_refuse = [](const Case& test, const AxisSizes& /*sizes*/) { return test.is_probe(); };
  if (std::ranges::any_of(spec.parameters, &Parameter::is_index))
    set_data_rules(spec, declarations.tensors);
  if (!has_all_shapes) return;
  add_probe_hints(spec, declarations.tensors);
  if (!declarations.may_refuse) add_breaches(spec);
}

}  // namespace opgate
