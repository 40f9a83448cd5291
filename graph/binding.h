// The native side of opgate/graph.py.
#pragma once

#include <string>

#include "core/spec.h"

namespace opgate::graph {

// Both are JSON. A reply may be {"error": text}. Threads may call this at once. The registry must
// be the same each time.
std::string answer_for_builders(const Registry& registry, const std::string& request);

}  // namespace opgate::graph
