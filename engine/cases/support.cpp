#include "engine/cases/support.h"

#include <fmt/format.h>

#include <algorithm>

namespace opgate {
namespace {

using Reason = std::optional<std::string>;

// Numbers match as float32, since the C API rounds them so.
bool is_value(const Literal& literal, const Call& call, const Parameter& parameter) {
  const Argument& argument = call.argument(parameter.name);
  if (const auto* text = std::get_if<std::string>(&argument.value))
    return literal.string() != nullptr && *literal.string() == *text;
  if (const auto* expression = std::get_if<Expression>(&argument.value))
    return repr(literal) == repr(expression->value);
  if (const auto* array = std::get_if<IntArray>(&argument.value))
    return repr(literal) == tuple_text(*array);
  const auto number = literal.number();
  return number &&
         round_to(DType::float32, *number) == round_to(DType::float32, call.number(parameter.name));
}

Reason excluded_argument(const OperatorSupport& support, const BoundCase& bound,
                         const Argument& argument) {
  const std::string& name = argument.name;
  const bool present = argument.value.index() != 0;
  if (support.present.contains(name) && support.present.at(name) != present)
    return fmt::format("{} {}", argument.label, present ? "present" : "absent");
  if (present && support.values.contains(name) &&
      std::ranges::none_of(support.values.at(name), [&](const Literal& each) {
        return is_value(each, bound.call, bound.spec->parameter(name));
      }))
    return fmt::format("this value of {}", argument.label);
  for (const TensorId id : tensors_in(argument)) {
    const Tensor& tensor = bound.call[id];
    if (support.dtypes.contains(name) &&
        std::ranges::count(support.dtypes.at(name), tensor.dtype) == 0)
      return fmt::format("{} in {}", argument.label, tensor.dtype);
    if (support.strides.contains(name) && strides_of(tensor.layout) > support.strides.at(name))
      return fmt::format("this layout of {}", argument.label);
  }
  return {};
}

Reason excluded_by_file(const OperatorSupport& support, const BoundCase& bound) {
  if (support.skipped_procedures.contains(bound.procedure))
    return fmt::format("the procedure {}", bound.procedure);
  for (const auto& [name, rule] : support.sizes) {
    Dims sizes;
    if (const auto axis = bound.sizes.find(name); axis != bound.sizes.end()) sizes = {axis->second};
    if (bound.spec->measures.contains(name)) sizes = bound.spec->measures.at(name)(bound.call);
    for (const int64_t size : sizes) {
      if (!rule.allows(size)) return fmt::format("{} = {}", name, size);
    }
  }
  for (const Argument& argument : bound.call.arguments) {
    if (Reason reason = excluded_argument(support, bound, argument)) return reason;
  }
  return {};
}

}  // namespace

Reason why_unsupported(const BoundCase& bound, const OperatorSupport& support) {
  if (bound.expected_status != 0)
    return support.skipped_procedures.contains(bound.procedure)
               ? Reason(fmt::format("outside --supports: the procedure {}", bound.procedure))
               : std::nullopt;
  for (const Extension& extension : bound.spec->extensions) {
    if (!support.extensions.contains(extension.name) && extension.is_used &&
        extension.is_used(bound.call))
      return outside_contract(extension);
  }
  if (const Reason reason = excluded_by_file(support, bound))
    return "outside --supports: " + *reason;
  for (const BoundCase& other : bound.other_calls) {
    if (Reason reason = why_unsupported(other, support)) return reason;
  }
  return {};
}

std::string outside_contract(const Extension& extension) {
  return fmt::format("outside the documented contract: {} (extension {})", extension.description,
                     extension.name);
}

}  // namespace opgate
