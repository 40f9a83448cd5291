#include "converters/cells.h"

#include <algorithm>

#include "converters/values.h"
#include "core/shape_rules.h"
#include "core/text.h"

namespace opgate::converters {
namespace {

constexpr const char* kNone = "None";

bool is_dense(const Layout& layout) { return layout.storage_shape == layout.shape; }

template <class Text>
std::string per_tensor(const std::vector<const Slot*>& slots, const char* absent, Text text) {
  std::vector<std::string> entries;
  for (const Slot* slot : slots) {
    std::vector<std::string> members;
    members.reserve(slot->members.size());
    for (const CaseTensor& tensor : slot->members) members.push_back(text(tensor));
    if (members.empty()) members.emplace_back(absent);
    entries.push_back(slot->is_list ? tuple_of(members) : members.front());
  }
  return tuple_of(entries);
}

void add_tensor_cells(const std::vector<const Slot*>& slots, CaseRow& row) {
  const auto any = [&](auto holds) {
    return std::ranges::any_of(
        slots, [&](const Slot* slot) { return std::ranges::any_of(slot->members, holds); });
  };
  row.cells["tensor_view_shapes"] =
      per_tensor(slots, kNone, [](auto& tensor) { return tuple_of(tensor.layout.shape); });
  row.cells["tensor_dtypes"] =
      per_tensor(slots, kNone, [](auto& tensor) { return cell_text(tensor.dtype); });
  row.cells["input_data_ranges"] = per_tensor(
      slots, kNone, [](auto& tensor) { return tensor.range ? cell_text(*tensor.range) : kNone; });
  if (any([](auto& tensor) { return !is_dense(tensor.layout); })) {
    row.cells["tensor_storage_shapes"] = per_tensor(slots, kNone, [](auto& tensor) {
      return is_dense(tensor.layout) ? kNone : tuple_of(tensor.layout.storage_shape);
    });
    row.cells["tensor_view_strides"] = per_tensor(slots, kNone, [](auto& tensor) {
      return is_dense(tensor.layout) ? kNone : tuple_of(tensor.layout.strides);
    });
  }
  if (any([](auto& tensor) { return tensor.layout.offset != 0; })) {
    row.cells["tensor_view_offsets"] =
        per_tensor(slots, "0", [](auto& tensor) { return std::to_string(tensor.layout.offset); });
  }
}

Variant form_of(const OpSpec& spec, const ParamPoint& point, const std::string& key) {
  if (spec.forms.empty()) return {};
  const std::string name = point.get<std::string>(key).value_or(spec.forms.front().name);
  if (const Variant* form = spec.form(name)) return *form;
  std::vector<std::string_view> names;
  names.reserve(spec.forms.size());
  for (const Variant& form : spec.forms) names.emplace_back(form.name);
  throw illegal_params("{} is '{}'; it must be one of {}", key, excerpt(name),
                       fmt::join(names, ", "));
}

}  // namespace

CallCells::CallCells(const OpSpec& spec, const Keys& keys, const ParamPoint& point)
    : spec_(spec), keys_(keys), point_(point), form_(form_of(spec, point, keys.own_name("form"))) {
  for (const auto& [name, value] : form_.attributes) attributes_[name] = repr(value);
  for (const Parameter& parameter : spec.parameters) {
    if (parameter.holds_tensors()) {
      add_tensors(parameter);
      if (parameter.is_index) add_index_values(parameter);
    } else if (const auto value = point.values.find(keys.own_name(parameter.name));
               value != point.values.end()) {
      attributes_[parameter.name] = cell_text(value->second);
    } else if (!parameter.optional && !attributes_.contains(parameter.name)) {
      // The framework's default serves both paths.
      const auto entry =
          std::ranges::find(spec.torch.entries, parameter.name, &Signature::Entry::parameter);
      if (entry != spec.torch.entries.end() && !entry->fallback.is_none())
        attributes_[parameter.name] = repr(entry->fallback);
    }
  }
  for (const Axis& axis : spec.axes) {
    if (!spec.forms.empty() && get<int64_t>(axis.name) && !sizes_.contains(axis.name))
      remarks_.push_back(
          fmt::format("{} is not used by this form and these shapes", keys.own_name(axis.name)));
  }
}

bool CallCells::is_present(const Parameter& parameter) const {
  if (!parameter.optional) return true;
  const auto is_given = [&](const char* suffix) {
    return point_.values.contains(keys_.own_name(parameter.name + suffix));
  };
  return get<bool>("has_" + parameter.name)
      .value_or(is_given("") || is_given("_shape") || is_given("_datarange") ||
                std::ranges::count(form_.present, parameter.name) > 0);
}

std::vector<Dims> CallCells::shapes_of(const Parameter& parameter) {
  if (!parameter.shape_like.empty()) return shapes_of(spec_.parameter(parameter.shape_like));
  if (has_free_shape(parameter)) {
    const std::string& key = keys_.own_name(parameter.name + "_shape");
    if (parameter.kind == Kind::tensor_list) return point_.require<std::vector<Dims>>(key);
    return {point_.require<Dims>(key)};
  }
  if (const auto given = point_.get<Dims>(parameter.name + "_shape")) return {*given};
  const Shapes shapes{form_.axes.value_or(AxisNames())};
  for (const std::string& axis : bases_of(spec_, shapes.axes_of(parameter)))
    sizes_[axis] = point_.require<int64_t>(keys_.own_name(axis));
  return {shape_along(spec_, shapes.axes_of(parameter), sizes_, dtype_of(parameter))};
}

DType CallCells::dtype_of(const Parameter& parameter) const {
  if (const auto given = get<DType>(parameter.name + "_dtype")) return *given;
  if (const auto completed = point_.get<DType>(parameter.name + "_dtype")) return *completed;
  if (form_.dtypes.contains(parameter.name)) return form_.dtypes.at(parameter.name);
  if (!parameter.dtype_like.empty()) return dtype_of(spec_.parameter(parameter.dtype_like));
  return parameter.dtypes.empty() ? DType::float32 : parameter.dtypes.front();
}

Layout CallCells::layout_of(const Parameter& parameter, const Dims& shape) const {
  Layout layout = Layout::dense(shape);
  layout.offset = get<int64_t>(parameter.name + "_offset").value_or(0);
  const auto padding = get<Dims>(parameter.name + "_padding");
  if (!padding) return layout;
  if (padding->size() != shape.size()) {
    throw illegal_params("{} has {} entries; it must have one for each axis of {}",
                         keys_.own_name(parameter.name + "_padding"), padding->size(),
                         tuple_text(shape));
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    layout.storage_shape[axis] += (*padding)[axis];
  layout.strides = row_major_strides(layout.storage_shape);
  return layout;
}

void CallCells::add_tensors(const Parameter& parameter) {
  Slot& slot = slots_[parameter.name];
  if (!is_present(parameter)) return;
  for (const Dims& shape : shapes_of(parameter)) {
    slot.is_list = parameter.kind == Kind::tensor_list;
    CaseTensor& tensor = slot.members.emplace_back(
        CaseTensor{.dtype = dtype_of(parameter), .layout = layout_of(parameter, shape)});
    if (parameter.role != Role::output && !parameter.is_index)
      tensor.range = get<ValueRange>(parameter.name + "_datarange").value_or(parameter.range);
  }
}

void CallCells::add_index_values(const Parameter& parameter) {
  const auto values = get<Dims>(parameter.name);
  if (!values) return;
  const std::string& key = keys_.own_name(parameter.name);
  const std::vector<CaseTensor>& members = slots_.at(parameter.name).members;
  if (members.empty()) {
    remarks_.push_back(fmt::format("{} is not passed, since {} is False", key,
                                   keys_.own_name("has_" + parameter.name)));
    return;
  }
  // A runner would repeat a lone value, which here is more likely a mistake.
  if (const int64_t count = members.front().layout.elements(); std::ssize(*values) != count) {
    std::vector<std::string> axes;
    axes.reserve(parameter.axes.size());
    for (const std::string& axis : bases_of(spec_, parameter.axes))
      axes.push_back(keys_.own_name(axis));
    if (has_free_shape(parameter)) axes = {keys_.own_name(parameter.name + "_shape")};
    throw illegal_params("{} has {} values; it must have {}, by {}", key, values->size(), count,
                         fmt::join(axes, " and "));
  }
  attributes_[parameter.name] = fmt::format("[{}]", fmt::join(*values, ","));
}

std::string CallCells::api_name(Api api) const {
  const Signature& signature = spec_.signature(api);
  if (api == Api::aclnn) return signature.api_name;
  std::vector<std::string> names{signature.api_name};
  for (const Signature::StandIn& other : signature.stands_in_for) names.push_back(other.api_name);
  std::string name = get<std::string>("torch_api_name").value_or(signature.api_name);
  if (std::ranges::count(names, name) > 0) return name;
  throw illegal_params("torch_api_name is '{}'; it must be one of {}", excerpt(name),
                       fmt::join(names, ", "));
}

CaseRow CallCells::row(Api api) const {
  const bool aclnn = api == Api::aclnn;
  std::vector<const Slot*> slots;
  std::vector<std::string> attributes;
  std::vector<std::string> index_values;
  std::vector<std::string> scalar_dtypes;
  Dims outputs;
  Dims in_place;
  int64_t arguments = 0;
  for (const Signature::Entry& entry : spec_.signature(api).entries) {
    const Parameter& parameter = spec_.parameter(entry.parameter);
    if (const auto value = attributes_.find(parameter.name); value != attributes_.end()) {
      (parameter.is_index ? index_values : attributes)
          .push_back(fmt::format("{}:{}", repr(entry.name()), value->second));
    }
    if (parameter.kind == Kind::scalar) scalar_dtypes.push_back(cell_text(dtype_of(parameter)));
    // An index counts slots on the C path, and arguments on the framework path.
    if (parameter.role == Role::in_place) in_place.push_back(aclnn ? std::ssize(slots) : arguments);
    if (parameter.role == Role::output) outputs.push_back(std::ssize(slots));
    if (parameter.holds_tensors() && (aclnn || parameter.role != Role::output))
      slots.push_back(&slots_.at(parameter.name));
    ++arguments;
  }
  attributes.insert(attributes.end(), index_values.begin(), index_values.end());
  outputs.insert(outputs.end(), in_place.begin(), in_place.end());

  CaseRow row{.cells = {{"api_name", api_name(api)},
                        {"attributes", fmt::format("{{{}}}", fmt::join(attributes, ","))}}};
  add_tensor_cells(slots, row);
  if (!in_place.empty())
    row.cells[aclnn ? "output_inplace_indexes" : "inplace_input_indexes"] = tuple_of(in_place);
  if (aclnn) row.cells["output_tensor_indexes"] = tuple_of(outputs);
  if (aclnn && !scalar_dtypes.empty()) row.cells["scalar_dtypes"] = tuple_of(scalar_dtypes);
  return row;
}

}  // namespace opgate::converters
