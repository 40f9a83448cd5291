#include "converters/keys.h"

#include <algorithm>
#include <utility>

#include "core/shape_rules.h"
#include "core/text.h"

namespace opgate::converters {
namespace {

ParamType attribute_type(Kind kind) {
  switch (kind) {
    case Kind::scalar:
      return ParamType::scalar;
    case Kind::int_array:
      return ParamType::integers;
    case Kind::string:
      return ParamType::text;
    case Kind::int64:
      return ParamType::integer;
    case Kind::boolean:
      return ParamType::flag;
    default:
      return ParamType::number;
  }
}

}  // namespace

bool has_free_shape(const Parameter& parameter) {
  return parameter.shape_like.empty() && std::ranges::count(parameter.axes, "...") > 0;
}

Keys::Keys(const OpSpec& spec) : form_(spec.param_set) {
  const auto add_axes = [&](const std::vector<std::string>& axes) {
    for (const std::string& axis : bases_of(spec, axes)) {
      if (find(axis) == nullptr) add(lower_case(axis), ParamType::size);
    }
  };
  for (const Parameter& parameter : spec.parameters) add_axes(parameter.axes);
  for (const Variant& form : spec.forms) {
    for (const auto& entry : form.axes.value_or(AxisNames())) add_axes(entry.second);
  }
  if (!spec.forms.empty()) add("form", ParamType::text);
  if (form_ != nullptr) {
    for (const auto& [name, type] : form_->own_keys) add(name, type);
  }
  for (const Parameter& parameter : spec.parameters) {
    if (parameter.holds_tensors()) {
      add_tensor(parameter);
    } else if (form_ == nullptr || std::ranges::count(form_->fixed_by_form, parameter.name) == 0) {
      add(parameter.name, attribute_type(parameter.kind));
      if (parameter.kind == Kind::scalar) add(parameter.name + "_dtype", ParamType::dtype);
    }
  }
  add("testcase_name", ParamType::text);
  add("torch_api_name", ParamType::text);
  add("aclnn_only", ParamType::flag);
  add("is_enabled", ParamType::flag);
  for (const char* column : {"precision_tolerances", "absolute_precision", "compute_dtype",
                             "accumulate", "expected_status", "procedure", "data_key", "remark"})
    add(column, ParamType::text, true);
}

void Keys::add_tensor(const Parameter& parameter) {
  const std::string& name = parameter.name;
  if (parameter.is_unused) return;
  if (parameter.optional) add("has_" + name, ParamType::flag);
  if (has_free_shape(parameter))
    add(name + "_shape", parameter.kind == Kind::tensor ? ParamType::shape : ParamType::shapes);
  if (parameter.is_index) add(name, ParamType::integers);
  // The framework path makes its own outputs, so a choice for one would hold on one path only.
  if (parameter.role == Role::output) return;
  if (!parameter.is_index) add(name + "_datarange", ParamType::range);
  if (parameter.dtypes.size() + (parameter.dtype_like.empty() ? 0 : 1) != 1)
    add(name + "_dtype", ParamType::dtype);
  add(name + "_padding", ParamType::shape);
  add(name + "_offset", ParamType::size);
}

void Keys::add(const std::string& name, ParamType type, bool is_column) {
  Key key{.name = name, .type = type, .is_column = is_column};
  if (form_ != nullptr && form_->renamed.contains(name))
    key.alias = std::exchange(key.name, form_->renamed.at(name));
  places_[lower_case(name)] = places_[lower_case(key.name)] = keys_.size();
  keys_.push_back(std::move(key));
}

const Key* Keys::find(std::string_view name) const {
  const auto place = places_.find(lower_case(name));
  return place != places_.end() ? &keys_[place->second] : nullptr;
}

const std::string& Keys::own_name(std::string_view name) const {
  static const std::string none;
  const Key* key = find(name);
  return key != nullptr ? key->name : none;
}

std::string Keys::advice(std::string_view unknown) const {
  std::vector<std::string_view> names;
  names.reserve(keys_.size());
  for (const Key& key : keys_) names.emplace_back(key.name);
  const std::string nearest = did_you_mean(unknown, names);
  return nearest.empty() ? "; see --list-keys" : nearest;
}

}  // namespace opgate::converters
