#include "core/spec.h"

#include <algorithm>
#include <stdexcept>

namespace opgate {

const Parameter& OpSpec::parameter(std::string_view parameter_name) const {
  const auto found = std::ranges::find(parameters, parameter_name, &Parameter::name);
  if (found == parameters.end()) {
    throw std::logic_error("the spec of " + name + " has no parameter " +
                           std::string(parameter_name));
  }
  return *found;
}

Tolerance OpSpec::tolerance(DType dtype) const {
  const auto found = tolerances.find(dtype);
  return found != tolerances.end() ? found->second : default_tolerance(dtype);
}

const Variant* OpSpec::form(std::string_view form_name) const {
  const auto found = std::ranges::find(forms, form_name, &Variant::name);
  return found != forms.end() ? &*found : nullptr;
}

bool OpSpec::skips_all(const Call& call) const {
  return in_place_bytes && in_place_bytes(call) == 0;
}

int64_t OpSpec::bytes_moved(const Call& call) const {
  int64_t bytes = in_place_bytes ? in_place_bytes(call) : 0;
  for (const Argument& argument : call.arguments) {
    for (const TensorId id : tensors_in(argument)) {
      const Tensor& tensor = call[id];
      if (tensor.role == Role::in_place && in_place_bytes) continue;
      const int passes = tensor.role == Role::in_place ? 2 : 1;
      // A broadcast view is read once.
      bytes += passes * std::min(tensor.layout.elements(), tensor.layout.extent()) *
               element_bytes(tensor.dtype);
    }
  }
  // What only a golden knew of belongs to no argument.
  if (std::ranges::any_of(call.arguments, &Argument::returned)) return bytes;
  for (const Tensor& tensor : call.tensors) {
    if (tensor.returned) bytes += tensor.layout.elements() * element_bytes(tensor.dtype);
  }
  return bytes;
}

const OpSpec* find_operator(const Registry& registry, Api api, std::string_view api_name) {
  for (const OpSpec& spec : registry) {
    const Signature& signature = spec.signature(api);
    const bool stands_in =
        std::ranges::count(signature.stands_in_for, api_name, &Signature::StandIn::api_name) > 0;
    if (!api_name.empty() && (signature.api_name == api_name || stands_in)) return &spec;
  }
  return nullptr;
}

}  // namespace opgate
