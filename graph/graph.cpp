#include "graph/graph.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <set>

namespace opgate::graph {
namespace {

std::string type_of(const Value& value) {
  return fmt::format("{}[{}]", value.dtype, fmt::join(value.shape, ","));
}

// What a node does, without its inputs.
std::string heading_of(const Node& node) {
  if (node.kind == NodeKind::parameter)
    return kParameterKindNames.at(static_cast<std::size_t>(node.feed.kind));
  std::string text = node.spec != nullptr ? node.spec->name
                                          : kNodeKindNames.at(static_cast<std::size_t>(node.kind));
  if (node.is_compact) text += node.kind == NodeKind::constant ? " of one value" : " by strides";
  return text;
}

std::vector<std::string> arguments_of(const Graph& graph, const Node& node) {
  std::vector<std::string> arguments;
  arguments.reserve(node.inputs.size());
  for (const ValueId input : node.inputs)
    arguments.push_back((node.spec != nullptr ? node.input_names[arguments.size()] + "=%" : "%") +
                        graph.values[input].name);
  for (const auto& [name, value] : node.attributes)
    arguments.push_back(fmt::format("{}={}", name, value));
  const Dims& n = node.numbers;
  if (node.kind == NodeKind::slice)
    arguments.push_back(fmt::format("axis={}, {}:{}:{}", n[0], n[1], n[2], n[3]));
  if (node.kind == NodeKind::transpose) arguments.push_back("order=" + tuple_text(n));
  if (node.kind == NodeKind::concatenate) arguments.push_back(fmt::format("axis={}", n[0]));
  if (node.kind != NodeKind::constant) return arguments;
  constexpr int64_t kShown = 6;
  const int64_t count = node.is_compact ? 1 : element_count(graph.values[node.results[0]].shape);
  for (const double value : node.data->read_as_double({0, std::min(count, kShown)}))
    arguments.push_back(fmt::format("{:g}", value));
  if (count > kShown) arguments.emplace_back("...");
  return arguments;
}

}  // namespace

std::optional<ValueId> Node::updated_by(std::size_t result) const {
  if (kind == NodeKind::assign) return inputs[0];
  if (kind != NodeKind::call) return {};
  const auto same = std::ranges::find(input_names, result_names[result]);
  return same != input_names.end() ? std::optional(inputs[same - input_names.begin()])
                                   : std::nullopt;
}

bool Node::has_effects() const {
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (updated_by(i)) return true;
  }
  return false;
}

bool is_uniform(const Node& node, const Value& value) {
  constexpr int64_t kPiece = 4096;
  const int64_t count = element_count(value.shape);
  for (int64_t first = 0; !node.is_one_value && first + 1 < count; first += kPiece - 1) {
    const auto bytes = node.data->read_bytes({first, std::min(kPiece, count - first)});
    if (!std::equal(bytes.begin() + element_bytes(value.dtype), bytes.end(), bytes.begin()))
      return false;
  }
  return count > 1;
}

ProgramShape Graph::program_shape() const {
  ProgramShape shape;
  for (const Node& node : nodes) {
    if (node.kind == NodeKind::parameter) shape.parameters.push_back(values[node.results[0]]);
  }
  for (const auto& [label, value] : outputs)
    shape.outputs.push_back({label, values[value].dtype, values[value].shape});
  return shape;
}

std::vector<std::pair<std::string, ValueId>> Graph::observables() const {
  auto all = outputs;
  for (const Node& node : nodes) {
    if (node.kind == NodeKind::parameter && node.feed.kind == ParameterKind::state)
      all.emplace_back(node.name, node.results[0]);
  }
  return all;
}

std::string Graph::text() const {
  std::string text = fmt::format("graph {}\n", name);
  for (const Node& node : nodes) {
    std::vector<std::string> results;
    results.reserve(node.results.size());
    for (const ValueId value : node.results)
      results.push_back(fmt::format("%{}: {}{}", values[value].name, type_of(values[value]),
                                    node.updated_by(results.size()) ? " in place" : ""));
    text += fmt::format("  {} = {}({})\n", fmt::join(results, ", "), heading_of(node),
                        fmt::join(arguments_of(*this, node), ", "));
  }
  for (const auto& [label, value] : outputs)
    text += fmt::format("  output {} = %{}\n", label, values[value].name);
  return text;
}

// A Builder lets no quote into a name.
std::string Graph::dot() const {
  std::string text = fmt::format("digraph \"{}\" {{\n", name);
  std::vector<const Node*> makers(values.size());
  for (const Node& node : nodes) {
    const char* outline = node.inputs.empty() ? "ellipse" : "plain";
    text += fmt::format("  \"{0}\" [label=\"{0}\\n{1}\", shape={2}];\n", node.name,
                        heading_of(node), node.kind == NodeKind::call ? "box" : outline);
    std::set<ValueId> updated;
    for (std::size_t i = 0; i < node.results.size(); ++i) {
      makers[node.results[i]] = &node;
      if (const auto input = node.updated_by(i)) updated.insert(*input);
    }
    for (const ValueId input : node.inputs)
      text += fmt::format("  \"{}\" -> \"{}\" [label=\"{}\"{}];\n", makers[input]->name, node.name,
                          type_of(values[input]), updated.contains(input) ? ", style=bold" : "");
  }
  for (const auto& [label, value] : outputs)
    text += fmt::format("  \"{0}\" -> \"output {1}\";\n", makers[value]->name, label);
  return text + "}\n";
}

}  // namespace opgate::graph
