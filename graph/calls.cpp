#include "graph/calls.h"

#include <algorithm>

#include "core/errors.h"
#include "core/shape_rules.h"
#include "core/text.h"
#include "engine/cases/attributes.h"
#include "engine/cases/goldens.h"
#include "formats/cases/literal_parser.h"

namespace opgate::graph {
namespace {

constexpr const char* kBadCall = "PARAM_TYPE_MISMATCH";

const Signature::Entry* entry_in(const Signature& signature, const std::string& parameter) {
  const auto found = std::ranges::find(signature.entries, parameter, &Signature::Entry::parameter);
  return found != signature.entries.end() ? &*found : nullptr;
}

// A node's attributes are the framework's. The form that has the same gives those that C spells
// in another way.
Attributes attributes_on(const Node& node, Api api) {
  const OpSpec& spec = *node.spec;
  Attributes attributes = node.attributes;
  for (const Signature::Entry& entry : spec.torch.entries) {
    if (!entry.fallback.is_none()) attributes.try_emplace(entry.parameter, repr(entry.fallback));
  }
  if (api == Api::torch) return attributes;
  const auto form = std::ranges::find_if(spec.forms, [&](const Variant& each) {
    return std::ranges::all_of(each.attributes, [&](const auto& own) {
      return entry_in(spec.torch, own.first) == nullptr ||
             attributes[own.first] == repr(own.second);
    });
  });
  Attributes translated;
  for (const auto& [name, value] : form != spec.forms.end() ? form->attributes : NamedValues())
    translated[name] = repr(value);
  for (const auto& [name, value] : node.attributes) {
    if (entry_in(spec.aclnn, name) == nullptr && !translated.contains(name) &&
        value != repr(entry_in(spec.torch, name)->fallback))
      throw InvalidCase(kBadCall, "{} is {}, which {} cannot be told", name, excerpt(value),
                        spec.aclnn.api_name);
  }
  attributes.insert(translated.begin(), translated.end());
  return attributes;
}

class CallBuilder {
 public:
  CallBuilder(const Graph& graph, const Node& node, Api api,
              const std::function<Layout(ValueId)>& layout_of)
      : graph_(graph),
        node_(node),
        api_(api),
        layout_of_(layout_of),
        attributes_(attributes_on(node, api)) {}

  void add(const Signature::Entry& entry) {
    const Parameter& parameter = node_.spec->parameter(entry.parameter);
    Argument argument{
        .name = parameter.name, .label = std::string(entry.name()), .by_keyword = entry.by_keyword};
    if (parameter.role == Role::output && api_ == Api::torch) {
      argument.returned = true;
    } else if (parameter.holds_tensors()) {
      const TensorList ids = add_tensors(parameter, argument.label);
      if (!ids.empty())
        argument.value = parameter.kind == Kind::tensor ? Argument::Value(ids.front()) : ids;
    } else if (const auto given = attributes_.find(parameter.name);
               given != attributes_.end() && !given->second.empty() && given->second != "None") {
      // As in a case file, a number may be in quotes.
      Literal value = parse_literal(given->second);
      if (value.string() != nullptr && parameter.kind != Kind::string)
        value = literal_or_text(*value.string());
      argument.value = attribute_value(value, parameter.kind, api_, argument.label);
    }
    if (argument.value.index() == 0 && !argument.returned && !parameter.optional && !entry.optional)
      throw InvalidCase(kBadCall, "{} is missing; {} requires it", parameter.name,
                        node_.spec->signature(api_).api_name);
    made.bound.call.arguments.push_back(std::move(argument));
  }

  // Those that are returned come first.
  void list_outputs() {
    Call& call = made.bound.call;
    for (const TensorId id : call.tensor_ids()) {
      if (call[id].role != Role::input) call.outputs.push_back(id);
      const auto result = std::ranges::find(node_.result_names, call[id].name);
      if (result != node_.result_names.end())
        made.values.emplace(id, node_.results[result - node_.result_names.begin()]);
    }
    std::ranges::stable_partition(call.outputs,
                                  [&](TensorId id) { return call[id].role == Role::output; });
  }

  NodeCall made;

 private:
  TensorList add_tensors(const Parameter& parameter, const std::string& label) {
    const bool is_output = parameter.role == Role::output;
    const auto& names = is_output ? node_.result_names : node_.input_names;
    TensorList ids;
    for (;;) {
      const std::string suffix =
          parameter.kind == Kind::tensor_list ? fmt::format("[{}]", ids.size()) : "";
      const auto found = std::ranges::find(names, parameter.name + suffix);
      if (found == names.end() || (suffix.empty() && !ids.empty())) return ids;
      const ValueId value = (is_output ? node_.results : node_.inputs)[found - names.begin()];
      ids.push_back(made.bound.call.add({.name = *found,
                                         .label = label + suffix,
                                         .role = parameter.role,
                                         .dtype = graph_.values[value].dtype,
                                         .layout = layout_of_(value)}));
      made.values[ids.back()] = value;
    }
  }

  const Graph& graph_;
  const Node& node_;
  Api api_;
  const std::function<Layout(ValueId)>& layout_of_;
  Attributes attributes_;
};

}  // namespace

NodeCall call_of(const Graph& graph, const Node& node, Api api,
                 const std::function<Layout(ValueId)>& layout_of, const ComputeType& compute) {
  const OpSpec& spec = *node.spec;
  const Signature& signature = spec.signature(api);
  if (signature.api_name.empty()) throw InvalidCase(kBadCall, "{} is not on this path", spec.name);
  CallBuilder builder(graph, node, api, layout_of);
  BoundCase& bound = builder.made.bound;
  bound.spec = &spec;
  bound.call = {.function = signature.function, .api_name = signature.api_name, .compute = compute};
  bound.call.runs_our_kernel = node.runs_our_kernel;
  for (const Signature::Entry& entry : signature.entries) builder.add(entry);
  Shapes shapes = apply_shape_rules(spec, bound.call);
  bound.sizes = std::move(shapes.sizes);
  bound.axes = std::move(shapes.axes);
  builder.list_outputs();
  for (const TensorId id : bound.call.outputs)
    bound.criteria.push_back(
        {.tolerance = spec.tolerance(bound.call[id].dtype), .compute = compute});
  attach_golden(bound);
  return std::move(builder.made);
}

}  // namespace opgate::graph
