#include "graph/feeds.h"

#include <fmt/format.h>

#include "core/errors.h"
#include "graph/calls.h"

namespace opgate::graph {

Feeder::Feeder(const Graph& graph, CaseSettings settings)
    : graph_(graph), settings_(std::move(settings)) {
  std::set<ValueId> open;
  for (const Node& node : graph.nodes) {
    if (node.kind == NodeKind::constant) known_[node.results[0]] = node.data;
    if (node.kind == NodeKind::parameter && node.feed.steps.empty()) open.insert(node.results[0]);
    for (std::size_t i = 0;
         node.spec != nullptr && node.spec->fill_indices && i < node.inputs.size(); ++i) {
      const std::string& name = node.input_names[i];
      if (!open.contains(node.inputs[i]) ||
          !node.spec->parameter(name.substr(0, name.find('['))).is_index)
        continue;
      filled_.insert(node.inputs[i]);
      if (with_indices_.empty() || with_indices_.back() != &node) with_indices_.push_back(&node);
    }
  }
}

StepData Feeder::data_for(int64_t step) {
  const std::string key = fmt::format("{}/{}", graph_.name, step);
  StepData data;
  for (const Node& node : graph_.nodes) {
    const Feed& feed = node.feed;
    if (node.kind != NodeKind::parameter ||
        (step > 1 && (feed.kind == ParameterKind::weight || feed.kind == ParameterKind::state)))
      continue;
    const auto& [name, dtype, shape] = graph_.values[node.results[0]];
    known_[node.results[0]] = data[node.results[0]] =
        feed.steps.empty()
            ? make_random_source(dtype, element_count(shape), feed.range,
                                 derive_key(settings_.seed, key, name), settings_.distribution,
                                 shape.size() > 1 ? shape.back() : 0)
            : make_listed_source(dtype, feed.steps[(step - 1) % feed.steps.size()]);
    if (filled_.contains(node.results[0])) known_.erase(node.results[0]);
  }
  for (const Node* node : with_indices_) fill_indices(*node, key, data);
  return data;
}

// The first call that takes an index parameter fills it.
void Feeder::fill_indices(const Node& node, const std::string& key, StepData& data) try {
  NodeCall made = call_of(graph_, node, settings_.api,
                          [&](ValueId value) { return Layout::dense(graph_.values[value].shape); });
  Call& call = made.bound.call;
  for (const auto& [id, value] : made.values) {
    if (known_.contains(value)) call[id].data = known_.at(value);
  }
  Random random(derive_key(settings_.seed, key, node.name));
  node.spec->fill_indices(call, settings_.index_fill, random);
  for (const auto& [id, value] : made.values) {
    if (filled_.contains(value) && !known_.contains(value))
      known_[value] = data[value] = call[id].data ? call[id].data : data.at(value);
  }
} catch (const InvalidCase& error) {
  throw InvalidCase(error.word(), "node {}: {}", node.name, error.what());
}

}  // namespace opgate::graph
