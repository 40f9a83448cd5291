// --graph, on the runner's side.
#pragma once

#include "runner/flags.h"
#include "runner/options.h"
#include "runner/program.h"

namespace opgate {

// After the other options are chosen. Both throw for bad usage.
void choose_graph(const Flags& flags, Options& options);
// Returns the exit status.
int run_graph_file(const Program& program, Options& options);

}  // namespace opgate
