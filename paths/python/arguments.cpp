#include "paths/python/messages.h"

#include <array>

#include "core/errors.h"
#include "engine/cases/hooks.h"
#include "engine/run/float_control.h"
#include "engine/run/path.h"

namespace opgate {
namespace {

using nlohmann::json;

Literal literal_of(const Scalar& scalar) {
  if (scalar.dtype == DType::boolean) return {scalar.value != 0};
  int64_t whole = 0;
  store_element(DType::int64, &whole, 0, scalar.value);
  return is_float(scalar.dtype) ? Literal{scalar.value} : Literal{whole};
}
Literal literal_of(float number) { return {double{number}}; }
template <class Plain>
Literal literal_of(const Plain& plain) {
  return {plain};
}
template <class Element>
Literal literal_of(const std::vector<Element>& array) {
  Literal::Tuple items;
  for (const Element item : array) items.push_back(literal_of(item));
  return {std::move(items)};
}

[[noreturn]] void throw_invalid(const std::string& word, const std::string& text) {
  for (const char* known : {"API_PARSE_FAIL", "MISSING_REQUIRED_ATTR", "TENSOR_COUNT_MISMATCH",
                            "OUTPUT_INDEX_INVALID", "PARAM_TYPE_MISMATCH"}) {
    if (word == known) throw InvalidCase(known, "{}", text);
  }
  throw InvalidCase("PARAM_PLAN_FAILURE", "{}", text);
}

}  // namespace

json ask_python(const PythonCall& python, const json& request, bool runs_operator) {
  const std::string answer = python(request.dump(-1, ' ', false, json::error_handler_t::replace));
  if (!runs_operator) restore_float_control_after_loading();
  json reply = json::parse(answer);
  if (!reply.contains("problem")) return reply;
  const std::string problem = reply.at("problem");
  const std::string text = reply.at("text");
  if (problem == "invalid") throw_invalid(reply.at("word"), text);
  if (problem == "hook") throw HookError(reply.at("word"), text);
  if (problem == "refusal" || problem == "fault") {
    Refused refused(text);
    refused.after_planning = refused.in_queued_work = problem == "fault";
    throw Refused(refused);
  }
  if (problem == "unable") throw Unable(text);
  throw ExecutionError(text);
}

json describe_tensor(const Tensor& tensor, const void* storage) {
  constexpr std::array kRoles{"input", "in_place", "output"};
  return {{"address", reinterpret_cast<std::uintptr_t>(storage)},
          {"label", tensor.label},
          {"is_unlisted", tensor.is_unlisted},
          {"storage_elements", tensor.layout.storage_elements()},
          {"dtype", info(tensor.dtype).name},
          {"shape", tensor.layout.shape},
          {"strides", tensor.layout.strides},
          {"offset", tensor.layout.offset},
          {"role", kRoles.at(static_cast<std::size_t>(tensor.role))}};
}

json describe_arguments(const Call& call, const std::function<json(TensorId)>& describe) {
  json arguments = json::array();
  for (const Argument& argument : call.arguments) {
    if (argument.returned) continue;
    json entry{{"name", argument.label}, {"by_keyword", argument.by_keyword}};
    // Other values go in Python's notation, because JSON has no Inf or NaN.
    std::visit(Overloaded{[&](std::monostate) { entry["literal"] = "None"; },
                          [&](TensorId id) { entry["tensor"] = describe(id); },
                          [&](const TensorList& list) {
                            json& members = entry["tensors"] = json::array();
                            for (const TensorId id : list) members.push_back(describe(id));
                          },
                          [&](const Expression& expression) { entry["literal"] = expression.text; },
                          [&](const auto& plain) { entry["literal"] = repr(literal_of(plain)); }},
               argument.value);
    Argument::Value value = argument.value;
    for (const Scalar& scalar : scalars_of(value))
      entry["scalar_dtypes"].push_back(info(scalar.dtype).name);
    arguments.push_back(std::move(entry));
  }
  return arguments;
}

json LentTensors::lend(Tensor tensor) {
  tensor.layout = Layout::dense(tensor.layout.shape);
  return describe_tensor(
      tensor, copies_.emplace_back(tensor.data->read_bytes({0, tensor.layout.elements()})).data());
}

SourcePtr LentTensors::take(std::size_t index, DType dtype) {
  return make_repeating_source(dtype, std::move(copies_.at(index)));
}

}  // namespace opgate
