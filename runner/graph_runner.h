// How a program gives the harness its graphs. A run of a graph is one case, so targets, legs,
// workers and reports work for it as for any other.
#pragma once

#include "engine/workers/protocol.h"

namespace opgate {

struct GraphFacts {
  std::string name;
  int64_t bytes = 0;  // of all its tensors
};

struct GraphRunner {
  // In the runner. It throws for a bad file or flag.
  GraphFacts (*check)(const GraphSettings&, const Registry&);
  // In a worker, whose path makes single calls. It does not throw.
  LegResult (*run)(const Job&, const Registry&, const WorkerSettings&, Path&, const PythonCall&);
};

}  // namespace opgate
