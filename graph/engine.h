// A graph made ready to run on one path, step after step.
#pragma once

#include <functional>
#include <memory>

#include "engine/run/path.h"
#include "graph/graph.h"
#include "graph/switches.h"
#include "paths/python/interface.h"

namespace opgate::graph {

struct Footprint {
  int64_t peak_bytes = 0;  // of tensors and workspaces; 0 where a framework allocates them
  int64_t arena_bytes = 0, unshared_bytes = 0;
  std::string manner;  // how the steps run
};

// Its methods throw ExecutionError.
class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  virtual void write(ValueId parameter, const Source& data) = 0;
  // To the end of its work.
  virtual void step() = 0;
  // One of the graph's observables.
  virtual SourcePtr read(ValueId value) = 0;
  virtual Footprint footprint() const = 0;
};

using EngineFactory = std::function<std::unique_ptr<Engine>(const Graph&, const Switches&)>;

// The C API of these libraries. Its engines share one runtime and stream.
EngineFactory c_engines(const PathSettings& settings);
// PyTorch, in a worker's Python. Only its latest engine may be used.
EngineFactory torch_engines(Python& python, const std::string& provider, bool compiles);

}  // namespace opgate::graph
