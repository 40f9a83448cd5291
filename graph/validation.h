// --graph: what the runners and their workers call.
#pragma once

#include "runner/graph_runner.h"

namespace opgate::graph {

extern const GraphRunner kRunner;

}  // namespace opgate::graph
