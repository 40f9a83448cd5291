// The data of a graph's parameters, step by step. It depends on the seed, the names and the step
// alone.
#pragma once

#include <set>
#include "engine/cases/binding.h"
#include "graph/graph.h"

namespace opgate::graph {

using StepData = std::map<ValueId, SourcePtr>;

class Feeder {
 public:
  // Keeps a reference to the graph.
  Feeder(const Graph& graph, CaseSettings settings);

  // Steps count from 1 and come in order. The first has all parameters, and later ones the inputs.
  // Throws InvalidCase.
  StepData data_for(int64_t step);

 private:
  void fill_indices(const Node& node, const std::string& key, StepData& data);

  const Graph& graph_;
  CaseSettings settings_;
  StepData known_;                         // of constants, and the latest of parameters
  std::set<ValueId> filled_;               // the parameters that a spec gives their values
  std::vector<const Node*> with_indices_;  // the calls that take those
};

}  // namespace opgate::graph
