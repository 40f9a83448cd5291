// From a node to the call that a path makes.
#pragma once

#include <functional>

#include "engine/cases/binding.h"
#include "graph/graph.h"

namespace opgate::graph {

struct NodeCall {
  // It has no data. Its criteria are `strict`.
  BoundCase bound;
  // For each tensor of the call. A result that the node does not have yet is left out.
  std::map<TensorId, ValueId> values;
};

// Throws InvalidCase where the spec refuses it.
NodeCall call_of(const Graph& graph, const Node& node, Api api,
                 const std::function<Layout(ValueId)>& layout_of, const ComputeType& compute = {});

}  // namespace opgate::graph
