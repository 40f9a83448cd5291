#include "graph/passes.h"

#include <fmt/format.h>
#include <algorithm>
#include <ranges>
#include <utility>

#include "core/stopwatch.h"
#include "formats/files/file.h"
#include "graph/file.h"

namespace opgate::graph {
namespace {

// Marks the values that a node picks, and all that they are views of.
std::vector<bool> with_their_bases(const Graph& graph,
                                   const std::function<std::vector<ValueId>(const Node&)>& pick) {
  std::vector<bool> marked(graph.values.size());
  for (const Node& node : graph.nodes | std::views::reverse) {
    for (const ValueId value : pick(node)) marked[value] = true;
    if (node.is_view() && marked[node.results[0]]) marked[node.inputs[0]] = true;
  }
  return marked;
}

// Every effect stays, whether or not anything reads it.
void remove_dead_nodes(Graph& graph, const PassContext& /*context*/) {
  std::vector<bool> is_needed(graph.values.size());
  for (const auto& output : graph.outputs) is_needed[output.second] = true;
  std::vector<Node> kept;
  for (Node& node : graph.nodes | std::views::reverse) {
    if (node.kind != NodeKind::parameter && !node.has_effects() &&
        std::ranges::none_of(node.results, [&](ValueId value) { return is_needed[value]; }))
      continue;
    for (const ValueId input : node.inputs) is_needed[input] = true;
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
}

std::vector<ValueId> written_by(const Node& node) {
  std::vector<ValueId> written;
  for (std::size_t i = 0; i < node.results.size(); ++i) {
    if (const auto input = node.updated_by(i)) written.push_back(*input);
  }
  return written;
}

// A view of a constant costs nothing, so only calls and copies are replaced. A result that is later
// written must be made anew in each step.
void fold_constants(Graph& graph, const PassContext& context) {
  const std::vector<bool> is_written = with_their_bases(graph, written_by);
  std::vector<bool> is_constant(graph.values.size());
  const auto is_replaced = [&](const Node& node) {
    return !node.inputs.empty() && !node.is_view() && is_constant[node.results[0]];
  };
  Graph part{.name = graph.name, .values = graph.values};
  for (const Node& node : graph.nodes) {
    if (node.kind == NodeKind::parameter || node.has_effects() ||
        std::ranges::any_of(node.results, [&](ValueId value) { return is_written[value]; }) ||
        !std::ranges::all_of(node.inputs, [&](ValueId value) { return is_constant[value]; }))
      continue;
    part.nodes.push_back(node);
    for (const ValueId value : node.results) is_constant[value] = true;
    for (std::size_t i = 0; is_replaced(node) && i < node.results.size(); ++i)
      part.outputs.emplace_back("", node.results[i]);
  }
  if (part.outputs.empty()) return;
  remove_dead_nodes(part, context);
  const std::unique_ptr<Engine> engine = context.folding_engines(part, {});
  engine->step();

  std::unordered_set<std::string> names;
  for (const Node& node : graph.nodes) names.insert(node.name);
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (!is_replaced(node)) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    for (const ValueId value : node.results) {
      std::string& name = graph.values[value].name = node.name;
      while (value != node.results[0] && !names.insert(name).second) name += "_folded";
      graph.nodes.push_back(
          {.kind = NodeKind::constant, .name = name, .data = engine->read(value)});
      graph.nodes.back().results.push_back(value);
    }
  }
}

// Gives zero strides to the nodes that suit them, unless an operator could not take those.
void compact(Graph& graph, const PassContext& context,
             const std::function<bool(const Node&)>& suits) {
  const std::vector<bool> must_be_dense = with_their_bases(graph, [&](const Node& node) {
    return node.spec != nullptr && !context.takes_strides(node) ? node.inputs
                                                                : std::vector<ValueId>();
  });
  for (Node& node : graph.nodes)
    node.is_compact = node.is_compact || (suits(node) && !must_be_dense[node.results[0]]);
}

void store_uniform_constants_once(Graph& graph, const PassContext& context) {
  compact(graph, context, [&](const Node& node) {
    return node.kind == NodeKind::constant && is_uniform(node, graph.values[node.results[0]]);
  });
}

void broadcast_by_strides(Graph& graph, const PassContext& context) {
  compact(graph, context, [](const Node& node) { return node.kind == NodeKind::broadcast; });
}

std::vector<std::string> effects_of(const Graph& graph) {
  std::vector<std::string> names;
  for (const Node& node : graph.nodes) {
    if (node.has_effects()) names.push_back(node.name);
  }
  return names;
}

// A Builder must take the graph, and infer what it has.
void verify(const Graph& graph, const std::vector<std::string>& effects, const Registry& registry,
            const std::string& pass) {
  const Graph rebuilt = from_json(to_json(graph), registry, "after the pass " + pass);
  const auto has_same_results = [&](const Node& a, const Node& b) {
    return std::ranges::equal(a.results, b.results, [&](ValueId own, ValueId other) {
      return graph.values[own].dtype == rebuilt.values[other].dtype &&
             graph.values[own].shape == rebuilt.values[other].shape;
    });
  };
  if (!std::ranges::equal(graph.nodes, rebuilt.nodes, has_same_results) ||
      effects_of(graph) != effects)
    throw std::logic_error(fmt::format("the pass {} has changed a shape or an effect", pass));
}

void dump(const Graph& graph, const std::filesystem::path& folder, std::size_t number,
          const std::string& pass) {
  if (folder.empty()) return;
  make_folder(folder);
  const std::string stem = fmt::format("{}.{}_{}", graph.name, number, pass);
  write_file(folder / (stem + ".txt"), graph.text());
  write_file(folder / (stem + ".dot"), graph.dot());
}

}  // namespace

PassTimes optimise(Graph& graph, const PassContext& context) {
  struct Pass {
    const char* name;
    bool is_on;
    void (*run)(Graph&, const PassContext&);
  };
  const Switches& switches = context.switches;
  const std::vector<std::string> effects = effects_of(graph);
  PassTimes times;
  dump(graph, switches.dump, 0, "built");
  for (const auto& [name, is_on, run] :
       {Pass{"fold", switches.fold, fold_constants},
        {"dce", switches.dce, remove_dead_nodes},
        {"uniform", switches.uniform, store_uniform_constants_once},
        {"broadcast", switches.broadcast, broadcast_by_strides}}) {
    if (!is_on) continue;
    const Stopwatch watch;
    run(graph, context);
    if (switches.verify) verify(graph, effects, *context.registry, name);
    times.emplace_back(name, watch.seconds());
    if (switches.log)
      fmt::print(stderr, "opgate: after the pass {}, {} has {} nodes, {} of them compact\n", name,
                 graph.name, graph.nodes.size(),
                 std::ranges::count(graph.nodes, true, &Node::is_compact));
    dump(graph, switches.dump, times.size(), name);
  }
  return times;
}

}  // namespace opgate::graph
