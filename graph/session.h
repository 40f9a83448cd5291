// Runs a graph through the C API in the caller's own process, on data that the caller gives.
#pragma once

#include "graph/engine.h"

namespace opgate::graph {

class Session {
 public:
  // Without libraries in the settings, they are opgate's own. Throws what its steps do.
  Session(Graph graph, const Registry& registry, const Switches& switches = Switches::of("release"),
          PathSettings path = {});

  // A parameter holds zeros until it is written. These throw GraphError for an unknown name.
  void write(const std::string& parameter, const std::vector<double>& values);
  void write(const std::string& parameter, const Source& data);
  // Of an output or a state, after a step.
  SourcePtr read(const std::string& name);
  std::vector<double> read_values(const std::string& name);

  // Throws ExecutionError.
  void step() { engine_->step(); }
  // After the passes.
  const Graph& graph() const { return graph_; }
  Footprint footprint() const { return engine_->footprint(); }

 private:
  ValueId parameter_named(const std::string& name) const;
  ValueId observable_named(const std::string& name) const;

  Graph graph_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace opgate::graph
