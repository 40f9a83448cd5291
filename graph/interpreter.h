// Runs a graph a task at a time, with each buffer apart in the host's memory.
#pragma once

#include "graph/calls.h"
#include "graph/feeds.h"
#include "graph/plan.h"

namespace opgate::graph {

class Interpreter {
 public:
  // Gives the data of each of a call's outputs. Nothing ends the step.
  using Caller = std::function<std::optional<std::vector<SourcePtr>>(const Node&, BoundCase&)>;

  // Keeps references to the first two. With `is_wide`, floats are held in float64, whatever the
  // dtype of their tensor, and a caller must give them so.
  Interpreter(const Graph& graph, const Plan& plan, CaseSettings settings, bool is_wide);

  // False if the caller ended it.
  bool step(const StepData& data, const Caller& caller);
  SourcePtr read(ValueId value) const {
    return read(plan_.places[value], graph_.values[value].dtype);
  }

 private:
  DType held_as(DType dtype) const;
  SourcePtr read(const Place& place, DType dtype) const;
  void write(const Place& place, DType dtype, const SourcePtr& data);

  const Graph& graph_;
  const Plan& plan_;
  CaseSettings settings_;
  bool is_wide_;
  std::vector<std::vector<std::byte>> buffers_;
};

// The Caller of a wide interpreter that runs the goldens.
std::vector<SourcePtr> golden_results(const Node& node, BoundCase& bound);

}  // namespace opgate::graph
