// --graph: what the runners and their workers call. A run of a graph is one case, so targets, legs,
// workers and reports work for it as for any other.
#pragma once

#include <string>
#include <vector>

#include "engine/run/run_case.h"
#include "paths/python/interface.h"

namespace opgate::graph {

struct GraphSettings {
  std::string file;  // empty for a run of cases
  int64_t steps = 1;
  double max_drift = -1;  // negative for no limit
  std::string mode, flags;
  std::string supports;
  std::vector<std::string> under_test;  // operators; empty for all
  bool is_foreign = false;
};

struct GraphFacts {
  std::string name;
  int64_t bytes = 0;  // of all its tensors
};

// In the runner. It throws for a bad file or flag.
GraphFacts check_graph(const GraphSettings& settings, const Registry& registry);

struct GraphJob {
  GraphSettings graph;
  CaseSettings cases;
  RunSettings run;
  PathSettings path;
  std::string provider;
  bool compiles = false;
};

// In a worker, whose path makes single calls without compiling them. `python` is null on the C
// path. It does not throw.
LegResult run_graph(const GraphJob& job, const Registry& registry, Path& path, Python* python);

}  // namespace opgate::graph
