#include "engine/learning/learnt_spec.h"

#include <algorithm>

#include "core/case.h"
#include "core/errors.h"
#include "engine/learning/teacher.h"

namespace opgate::learning {
namespace {

// The sizes may have been fitted to those that a library supports.
Departure departure_in(const Model& model, const DrawRequest& request) {
  Departure departure = departure_named(model, request.patterns).value_or(Departure());
  for (const FreeAxis& axis : model.axes) {
    if (request.sizes.contains(axis.name)) departure.sizes[axis.name] = request.sizes.at(axis.name);
  }
  return departure;
}

bool is_unforeseen(const Model& model, const Departure& departure) {
  const AxisSizes sizes = departure.sizes_in(model);
  const auto is_new_ratio = [&](const FreeAxis& axis) {
    return axis.is_ratio && axis.example == 1 && sizes.at(axis.name) > 1;
  };
  const auto is_new_pattern = [&](const auto& each) {
    return each.second == Pattern::reversed ||
           (each.second == Pattern::padding && model.tensors[each.first].sorted.front() >= 0);
  };
  return !model.parted_axes(sizes).empty() || std::ranges::any_of(model.axes, is_new_ratio) ||
         std::ranges::any_of(departure.patterns, is_new_pattern);
}

void draw_into(const Model& model, Call& call, const DrawRequest& request) {
  const Departure departure = departure_in(model, request);
  const auto drawn = draw(model, departure, request.key);
  if (!drawn)
    throw InvalidCase("INPUT_GEN_FAILURE", "the sizes leave no room for the indices or lengths");
  put_customized(model, *drawn, request.customize, call);
  if (departure.poisons_unread && request.poison_unread) request.poison_unread(call);
  call.is_learnt = true;
  call.is_unforeseen = is_unforeseen(model, departure);
  call.is_retyped = departure.dtype.has_value();
  call.is_extreme =
      !departure.values.empty() || std::ranges::any_of(departure.patterns, [](const auto& each) {
        return each.second < Pattern::ends;
      });
}

// A kernel has promised to take the sizes that are declared.
bool may_refuse(const Model& model, const Case& test, const AxisSizes& sizes) {
  return test.patterns != kDrawn || std::ranges::any_of(model.axes, [&](const FreeAxis& axis) {
           return !axis.is_promised && sizes.contains(axis.name) &&
                  sizes.at(axis.name) != axis.example;
         });
}

}  // namespace

Variant variant_of(const Model& model, const Departure& departure) {
  Variant variant{
      .name = label_of(model, departure), .sizes = departure.sizes, .attributes = departure.values};
  for (const TensorModel& tensor : model.tensors) {
    if (departure.dtype_of(tensor) != tensor.dtype)
      variant.dtypes[tensor.name] = departure.dtype_of(tensor);
  }
  variant.patterns = label_of(model, departure.without({.sizes = departure.sizes}));
  return variant;
}

OpSpec spec_of(OpSpec spec, const std::shared_ptr<const Model>& model) {
  for (Parameter& parameter : spec.parameters) {
    const auto tensor = std::ranges::find(model->tensors, parameter.name, &TensorModel::name);
    const bool is_drawn = tensor != model->tensors.end() && tensor->content != Content::given;
    parameter.tried_values.clear();
    if (!parameter.holds_tensors()) continue;
    parameter.axes = is_drawn ? tensor->axes : std::vector<std::string>{"..."};
    parameter.shape_like = parameter.dtype_like = "";
    parameter.dtypes.clear();
    // Nothing is known of a tensor that the example lacks, or of a call without one that it has.
    for (Signature* signature : {&spec.aclnn, &spec.torch}) {
      for (Signature::Entry& entry : signature->entries)
        entry.optional |= entry.parameter == parameter.name && parameter.optional;
    }
    parameter.optional = false;
    parameter.keeps_values = !is_drawn;
    // The rows of a table or a mask, or distinct indices, would not stay so in a broadcast.
    if (is_drawn) parameter.is_index = tensor->content != Content::noise || tensor->triangle;
  }
  spec.axes.clear();
  for (const FreeAxis& axis : model->axes)
    spec.axes.push_back({axis.name, axis.is_declared || axis.low > 1 ? axis.low : 0, axis.high});
  spec.draw = [model](Call& call, const DrawRequest& request) { draw_into(*model, call, request); };
  spec.may_refuse = [model, otherwise = spec.may_refuse](const Case& test, const AxisSizes& sizes) {
    return may_refuse(*model, test, sizes) || (otherwise && otherwise(test, sizes));
  };
  spec.finish_inputs = {};
  if (std::ranges::none_of(spec.parameters, [](const Parameter& each) {
        return each.is_index && each.keeps_values;
      }))
    spec.fill_indices = {};
  spec.probes = {.bases = {{.sizes = model->sizes(&FreeAxis::base)}}, .keep_layouts = true};
  for (const std::string& label : model->probes)
    spec.probes.legal.push_back(
        variant_of(*model, departure_named(*model, label).value_or(Departure())));
  return spec;
}

}  // namespace opgate::learning
