#include "python/native/operators.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/parallel.h"
#include "golden/comparator/usual_sizes.h"
#include "engine/cases/draft.h"
#include "engine/cases/goldens.h"
#include "engine/run/judge.h"
#include "paths/python/messages.h"

namespace opgate {
namespace {

using nlohmann::json;

DType dtype_named(const std::string& name) {
  const auto dtype = find_dtype(name);
  if (!dtype) throw std::runtime_error("opgate cannot judge a tensor of " + name);
  return *dtype;
}

json facts_of(const OpSpec& spec) {
  json parameters = json::array();
  for (const Signature::Entry& entry : spec.torch.entries) {
    const Parameter& parameter = spec.parameter(entry.parameter);
    if (parameter.role != Role::output)
      parameters.push_back({{"name", entry.name()}, {"is_tensor", parameter.holds_tensors()}});
  }
  json forms = json::array();
  for (const Variant& form : spec.forms) forms.push_back(form.name);
  return {{"name", spec.name},
          {"api_name", spec.torch.api_name},
          {"parameters", parameters},
          {"sizes", Draft(spec, Api::torch).sizes},
          {"forms", forms}};
}

// A small call, with the sizes, dtypes and values that are asked for.
json drafted_call(const OpSpec& spec, const json& request) {
  Draft draft(spec, Api::torch);
  if (const Variant* form = spec.form(request.at("form").get<std::string>())) draft.apply(*form);
  Variant wanted{.sizes = request.at("sizes")};
  for (const Signature::Entry& entry : spec.torch.entries) {
    const std::string name(entry.name());
    // A tensor that may be wider than the rest is so, unless it is told otherwise.
    if (const auto& own = spec.parameter(entry.parameter).dtypes;
        own.size() == 1 && spec.parameter(entry.parameter).holds_tensors())
      wanted.dtypes[entry.parameter] = own.front();
    if (request.at("dtypes").contains(name))
      wanted.dtypes[entry.parameter] = dtype_named(request.at("dtypes").at(name));
    if (request.at("values").contains(name))
      wanted.attributes[entry.parameter] = request.at("values").at(name);
    if (request.at("present").contains(name)) wanted.present.push_back(entry.parameter);
  }
  draft.apply(wanted);
  draft.other_cells.cells["testcase_name"] = spec.name;
  return {{"row", draft.row().cells}};
}

// The tensor is dense.
Actual lent_tensor(const json& tensor) {
  const DType dtype = dtype_named(tensor.at("dtype"));
  const Dims shape = tensor.at("shape");
  const auto* first = pointer_in<const std::byte>(tensor.at("address"));
  return {shape, make_repeating_source(
                     dtype, {first, first + element_count(shape) * element_bytes(dtype)})};
}

// Without poison, since the data is the caller's.
BoundCase bind_request(const Registry& registry, const json& request) {
  const json& given = request.at("given");
  BoundCase bound =
      bind_case({.cells = request.at("row")}, registry,
                {.api = Api::torch, .seed = request.at("seed"), .memory_checks = false},
                [&](BoundCase& each) {
                  for (Tensor& tensor : each.call.tensors) {
                    if (given.contains(tensor.label))
                      tensor.data = lent_tensor(given.at(tensor.label)).data;
                  }
                  return true;
                });
  for (Tensor& tensor : bound.call.tensors) tensor.poisoned_around = true;
  return bound;
}

json verdicts_of(const std::vector<Comparison>& comparisons) {
  json failures = json::array();
  for (const Comparison& output : comparisons) {
    if (output.verdict == Verdict::pass) continue;
    std::string text = fmt::format("{}: {}", output.label, output.reason);
    if (!output.pattern.empty()) text += fmt::format(" ({})", output.pattern);
    for (const Difference& worst : output.worst)
      text += fmt::format("\n  {}[{}] is {:.9g}, expected {:.9g}", output.label,
                          fmt::join(worst.coordinates, ", "), worst.actual, worst.expected);
    failures.push_back(text);
  }
  return {{"failures", failures}};
}

// Against a tensor of the caller's, of which only the values are known.
Comparison compare_plain(const OpSpec& spec, const json& pair) {
  const Actual actual = lent_tensor(pair.at("actual"));
  const Actual golden = lent_tensor(pair.at("expected"));
  const Tensor expected{.label = pair.at("label"),
                        .role = Role::output,
                        .dtype = actual.data->dtype(),
                        .layout = Layout::dense(golden.shape)};
  const std::vector<double> values = golden.data->read_as_double({0, expected.layout.elements()});
  Comparator comparator(expected, actual, {.tolerance = spec.tolerance(expected.dtype)});
  comparator.compare({.values = values,
                      .magnitudes = usual_sizes(values, golden.shape),
                      .condition = Condition::unscaled});
  return comparator.result();
}

json answer_request(const Registry& registry, const json& request) {
  const std::string step = request.at("step");
  json reply = json::array();
  if (step == "operators") {
    for (const OpSpec& spec : registry) reply.push_back(facts_of(spec));
    return {{"operators", reply}};
  }
  if (step == "draft")
    return drafted_call(
        *find_operator(registry, Api::torch, request.at("api_name").get<std::string>()), request);
  if (step == "compare") {
    std::vector<Comparison> comparisons;
    for (const json& pair : request.at("pairs"))
      comparisons.push_back(compare_plain(
          *find_operator(registry, Api::torch, request.at("api_name").get<std::string>()), pair));
    return verdicts_of(comparisons);
  }
  const BoundCase bound = bind_request(registry, request);
  if (step == "judge") {
    std::vector<Actual> actuals;
    for (const json& tensor : request.at("results")) actuals.push_back(lent_tensor(tensor));
    return verdicts_of(judge(bound, actuals, usable_cores()));
  }
  // Python copies these before it asks again.
  thread_local LentTensors copies;
  copies = {};
  if (step == "inputs") {
    for (const Tensor& tensor : bound.call.tensors) {
      if (!tensor.returned) reply.push_back(copies.lend(tensor));
    }
    return {{"tensors", reply}};
  }
  for (const std::vector<double>& values : golden_values(bound)) {
    Tensor tensor = bound.call[bound.call.outputs[reply.size()]];
    tensor.data = make_listed_source(DType::float64, values);
    if (is_complex(tensor.dtype)) tensor.data = make_complex_source(DType::complex128, tensor.data);
    tensor.dtype = tensor.data->dtype();
    reply.push_back(copies.lend(tensor));
  }
  return {{"tensors", reply}};
}

}  // namespace

std::string answer_for_operators(const Registry& registry, const std::string& request) try {
  return answer_request(registry, json::parse(request)).dump();
} catch (const std::exception& error) {
  return json{{"error", error.what()}}.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace opgate
