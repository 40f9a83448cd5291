#include "graph/memory_rules.h"

#include <fmt/format.h>
#include <utility>

#include "graph/views.h"

namespace opgate::graph {
namespace {

const char* why_read_only(const Node& node) {
  if (node.kind == NodeKind::constant) return "is a constant";
  const bool is_kept = node.kind == NodeKind::parameter && node.feed.kind < ParameterKind::state;
  return is_kept ? "is a parameter that is neither a state nor donated" : nullptr;
}

}  // namespace

MemoryRules::Use MemoryRules::fresh(const Dims& shape, const char* why_read_only) {
  writes_.emplace_back();
  return {writes_.size() - 1, Layout::dense(shape), 0, why_read_only};
}

void MemoryRules::require_readable(const Graph& graph, ValueId value) {
  Use& use = uses_[value];
  for (const std::vector<Write>& writes = writes_[use.buffer]; use.writes_seen < writes.size();
       ++use.writes_seen) {
    if (const Write& write = writes[use.writes_seen]; may_overlap(write.layout, use.layout))
      throw GraphError(
          fmt::format("{} is used after its donation to {}, which has written its memory; use that "
                      "node's result, or latest()",
                      graph.values[value].name, write.node));
  }
}

bool MemoryRules::is_same_memory(ValueId a, ValueId b) const {
  return uses_[a].buffer == uses_[b].buffer && is_same_view(uses_[a].layout, uses_[b].layout);
}

void MemoryRules::check_writes(const Graph& graph, const Node& node) const {
  for (std::size_t result = 0; result < node.results.size(); ++result) {
    const auto target = node.updated_by(result);
    if (!target) continue;
    const Use& written = uses_[*target];
    const std::string& name = graph.values[*target].name;
    if (written.why_read_only != nullptr)
      throw GraphError(
          fmt::format("{} would be written in place, but it {}", name, written.why_read_only));
    bool has_met_itself = false;
    for (const ValueId input : node.inputs) {
      if (input == *target && !std::exchange(has_met_itself, true)) continue;
      if (uses_[input].buffer == written.buffer && may_overlap(uses_[input].layout, written.layout))
        throw GraphError(fmt::format(
            "{} would be written in place, and {} shares its memory; give one of them a copy", name,
            graph.values[input].name));
    }
  }
}

void MemoryRules::add(const Graph& graph, const Node& node) {
  if (node.is_view()) {
    // Making a view reads nothing, so the part of a tensor that was not donated stays in reach.
    const Dims& shape = graph.values[node.results[0]].shape;
    Use use = uses_[node.inputs[0]];
    if (const auto layout = view_layout(node, shape, use.layout)) {
      use.layout = *layout;
    } else {
      require_readable(graph, node.inputs[0]);
      use = fresh(shape, "is a reshape that had to copy");
    }
    // A broadcast may be a copy, which no write reaches.
    if (node.kind == NodeKind::latest && use.why_read_only == nullptr)
      use.writes_seen = writes_[use.buffer].size();
    if (node.kind == NodeKind::broadcast) use.why_read_only = "is a broadcast";
    uses_.push_back(std::move(use));
    return;
  }
  // An alias only writes its target.
  for (std::size_t i = node.kind == NodeKind::assign ? 1 : 0; i < node.inputs.size(); ++i)
    require_readable(graph, node.inputs[i]);
  check_writes(graph, node);
  for (std::size_t result = 0; result < node.results.size(); ++result) {
    const auto target = node.updated_by(result);
    Use use = target ? uses_[*target]
                     : fresh(graph.values[node.results[result]].shape, why_read_only(node));
    if (target) writes_[use.buffer].push_back({use.layout, node.name});
    uses_.push_back(std::move(use));
  }
  for (const ValueId value : node.results)
    uses_[value].writes_seen = writes_[uses_[value].buffer].size();
}

}  // namespace opgate::graph
