// Rewrites that change no result. Values keep their ids.
#pragma once

#include "graph/engine.h"

namespace opgate::graph {

struct PassContext {
  Switches switches;
  const Registry* registry = nullptr;
  // Of the executing target.
  EngineFactory folding_engines;
  // Whether the operator under test may be given a tensor that is not contiguous.
  std::function<bool(const Node&)> takes_strides = [](const Node&) { return true; };
};

// The name and the seconds of each pass that ran.
using PassTimes = std::vector<std::pair<std::string, double>>;

PassTimes optimise(Graph& graph, const PassContext& context);

}  // namespace opgate::graph
