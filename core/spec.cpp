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
