#include "engine/cases/draft.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

namespace opgate {
namespace {

Dims row_major_order(std::size_t rank) {
  Dims order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

}  // namespace

Spacing Spacing::of(const Layout& layout) {
  const std::size_t rank = layout.shape.size();
  Spacing spacing{.order = row_major_order(rank), .gaps = Dims(rank), .offset = layout.offset};
  std::ranges::stable_sort(spacing.order, std::greater(),
                           [&](int64_t axis) { return layout.strides[axis]; });
  int64_t span = 1;
  for (std::size_t place = rank; place-- > 0;) {
    const int64_t axis = spacing.order[place];
    if (layout.shape[axis] < 2) continue;
    spacing.gaps[axis] =
        layout.strides[axis] == 0 ? kBroadcast : std::max<int64_t>(layout.strides[axis] - span, 0);
    if (layout.strides[axis] > 0) span = (span + spacing.gaps[axis]) * layout.shape[axis];
  }
  return spacing;
}

Layout Spacing::layout_for(const Dims& shape) const {
  const std::size_t rank = shape.size();
  const Dims axes = order.size() == rank ? order : row_major_order(rank);
  Layout layout{.shape = shape, .strides = Dims(rank), .offset = offset};
  int64_t span = 1;
  for (std::size_t place = rank; place-- > 0;) {
    const int64_t axis = axes[place];
    const int64_t gap = gaps.size() == rank ? gaps[axis] : 0;
    if (gap == kBroadcast) continue;
    layout.strides[axis] = span + gap;
    span = layout.strides[axis] * std::max<int64_t>(shape[axis], 1);
  }
  const bool dense = offset == 0 && layout.strides == row_major_strides(shape);
  layout.storage_shape = dense ? shape : Dims{offset + span};
  return layout;
}

Draft::Draft(const Case& original, const BoundCase& bound, Api path)
    : Shapes{bound.axes, bound.sizes},
      spec(bound.spec),
      hooks(bound.hooks),
      api(path),
      rest(original) {
  rest.slots.clear();
  rest.stored = {};
  // Attributes that are no parameters may be meant for a plugin.
  std::erase_if(rest.attributes, [&](const auto& attribute) {
    return hooks == &no_hooks() ||
           std::ranges::any_of(bound.call.arguments, [&](const Argument& each) {
             return each.name == attribute.first || each.label == attribute.first;
           });
  });
  for (const Argument& argument : bound.call.arguments) {
    const Parameter& parameter = spec->parameter(argument.name);
    for (const std::string& key : {argument.name, argument.label}) {
      if (const Literal* value = original.attribute(key)) attributes[argument.name] = *value;
    }
    if (!parameter.holds_tensors() || argument.returned) continue;
    std::vector<DraftTensor>& members = tensors[argument.name];
    for (const TensorId id : tensors_in(argument)) {
      const Tensor& tensor = bound.call[id];
      members.push_back({.dtype = tensor.dtype,
                         .spacing = Spacing::of(tensor.layout),
                         .range = bound.ranges.at(id),
                         .format = std::string(format_name(tensor.acl_format))});
      if (tensor.given) members.back().given = tensor.layout;
      if (parameter.has_any_rank() && parameter.shape_like.empty())
        members.back().shape = tensor.layout.shape;
    }
  }
}

Draft::Draft(const OpSpec& built_in, Api path) : spec(&built_in), api(path) {
  constexpr int64_t kWidth = 64;
  rest.api_name = spec->signature(api).api_name;
  for (const Parameter& parameter : spec->parameters) {
    const std::string& name = parameter.name;
    if (!parameter.tried_values.empty()) attributes[name] = parameter.tried_values.front();
    if (parameter.kind == Kind::scalar) set_scalar_dtype(parameter.dtypes.front());
    if (!parameter.holds_tensors() || (parameter.role == Role::output && api == Api::torch))
      continue;
    tensors[name] = {};
    if (!parameter.optional)
      tensors[name] = {{.dtype = usual_dtype(parameter), .range = parameter.range}};
  }
  for (const Axis& axis : spec->axes)
    sizes[axis.name] = std::clamp(axis.is_width ? kWidth : 1, axis.low, axis.high);
  if (!spec->forms.empty()) apply(spec->forms.front());
  if (!spec->probes.bases.empty()) apply(spec->probes.bases.front());
}

DType Draft::usual_dtype(const Parameter& parameter) const {
  if (!parameter.dtype_like.empty() && has(parameter.dtype_like))
    return tensors.at(parameter.dtype_like).front().dtype;
  return parameter.dtypes.empty() ? DType::float32 : parameter.dtypes.front();
}

void Draft::apply(const Variant& variant) {
  // Data that is spelled out fits only one shape.
  for (const Parameter* parameter : tensor_parameters()) {
    const auto is_resized = [&](const std::string& axis) { return variant.sizes.contains(axis); };
    if (variant.axes || std::ranges::any_of(bases_of(*spec, axes_of(*parameter)), is_resized))
      attributes.erase(parameter->name);
  }
  if (variant.axes) axes = *variant.axes;
  if (!variant.patterns.empty()) rest.patterns = variant.patterns;
  for (const auto& [axis, size] : variant.sizes) sizes[axis] = size;
  for (const auto& [name, value] : variant.attributes) attributes[name] = value;
  for (const Parameter& parameter : spec->parameters) {
    if (parameter.kind == Kind::scalar && variant.dtypes.contains(parameter.name))
      set_scalar_dtype(variant.dtypes.at(parameter.name));
  }
  for (const Parameter* parameter : tensor_parameters()) {
    const std::string& name = parameter->name;
    if (std::ranges::count(variant.present, name) > 0) set_present(*parameter, true);
    if (std::ranges::count(variant.absent, name) > 0 && !variant.attributes.contains(name))
      set_present(*parameter, false);
    if (variant.dtypes.contains(name)) set_dtype(*parameter, variant.dtypes.at(name));
    for (DraftTensor& member : tensors.at(name)) {
      if (variant.ranges.contains(name)) member.range = variant.ranges.at(name);
    }
  }
}

std::vector<const Parameter*> Draft::tensor_parameters() const {
  std::vector<const Parameter*> parameters;
  for (const Signature::Entry& entry : spec->signature(api).entries) {
    if (tensors.contains(entry.parameter)) parameters.push_back(&spec->parameter(entry.parameter));
  }
  return parameters;
}

Dims Draft::shape_of(const Parameter& parameter, std::size_t member) const {
  const std::vector<DraftTensor>& members = tensors.at(parameter.name);
  if (member < members.size()) {
    if (const auto& own = members[member].shape) return *own;
  }
  if (!parameter.shape_like.empty()) return shape_of(spec->parameter(parameter.shape_like), member);
  if (parameter.has_any_rank()) return {1};
  AxisSizes known = sizes;
  for (const std::string& axis : bases_of(*spec, axes_of(parameter))) known.try_emplace(axis, 1);
  return shape_along(*spec, axes_of(parameter), known,
                     members.empty() ? usual_dtype(parameter) : members.front().dtype);
}

std::vector<DType> Draft::dtypes_of(const Parameter& parameter) const {
  std::vector<DType> dtypes = parameter.dtypes;
  if (!parameter.dtype_like.empty() && has(parameter.dtype_like))
    dtypes.push_back(tensors.at(parameter.dtype_like).front().dtype);
  return dtypes;
}

void Draft::set_present(const Parameter& parameter, bool present) {
  std::vector<DraftTensor>& members = tensors.at(parameter.name);
  if (!present) {
    members.clear();
    attributes.erase(parameter.name);
  } else if (members.empty() && parameter.optional && !parameter.is_unused) {
    const auto hint = spec->probes.ranges.find(parameter.name);
    members.push_back(
        {.dtype = usual_dtype(parameter),
         .range = hint != spec->probes.ranges.end() ? hint->second : parameter.range});
  }
}

void Draft::set_dtype(const Parameter& parameter, DType dtype) {
  if (!has(parameter.name)) return;
  const DType old = tensors.at(parameter.name).front().dtype;
  for (DraftTensor& member : tensors.at(parameter.name)) member.dtype = dtype;
  for (const Parameter* other : tensor_parameters()) {
    if (other->dtype_like == parameter.name && has(other->name) &&
        tensors.at(other->name).front().dtype == old)
      set_dtype(*other, dtype);
  }
}

void Draft::set_scalar_dtype(DType dtype) {
  if (api != Api::aclnn) return;
  rest.scalars.resize(std::ranges::count(spec->parameters, Kind::scalar, &Parameter::kind));
  for (ScalarSlot& slot : rest.scalars) {
    slot.members.resize(1);
    slot.members.front().dtype = dtype;
  }
}

void Draft::forget_spelled_data() {
  std::erase_if(attributes, [&](const auto& attribute) {
    return tensors.contains(attribute.first) && !spec->parameter(attribute.first).keeps_values;
  });
}

bool Draft::has_given_shapes() const {
  return std::ranges::all_of(tensor_parameters(), [&](const Parameter* parameter) {
    const std::vector<DraftTensor>& members = tensors.at(parameter->name);
    return members.empty() ||
           (members.front().given && members.front().given->shape == shape_of(*parameter, 0));
  });
}

Case Draft::to_case() const {
  Case made = rest;
  const bool is_given = has_given_shapes();
  for (const Parameter* parameter : tensor_parameters()) {
    Slot& slot = made.slots.emplace_back(
        Slot{.is_list = parameter->kind == Kind::tensor_list && has(parameter->name)});
    const bool has_range = parameter->role != Role::output && !parameter->is_index;
    for (const DraftTensor& member : tensors.at(parameter->name)) {
      slot.members.push_back(
          {.dtype = member.dtype,
           .layout = member.spacing.layout_for(shape_of(*parameter, slot.members.size())),
           .range = has_range ? std::optional(member.range) : std::nullopt,
           .format = member.format});
      if (!member.given || !(is_given || spec->draw)) continue;
      slot.members.back().given = 0;
      // A spacing cannot express every layout.
      if (member.spacing == Spacing::of(*member.given)) slot.members.back().layout = *member.given;
    }
  }
  made.attributes.clear();
  for (const Signature::Entry& entry : spec->signature(api).entries) {
    if (attributes.contains(entry.parameter))
      made.attributes.emplace_back(entry.name(), attributes.at(entry.parameter));
  }
  made.attributes.insert(made.attributes.end(), rest.attributes.begin(), rest.attributes.end());
  return made;
}

}  // namespace opgate
