// A worker's side of the protocol.
#pragma once

#include <functional>
#include <memory>

#include "engine/run/path.h"
#include "runner/graph_runner.h"

namespace opgate {

using PathFactory = std::function<std::unique_ptr<Path>(const WorkerSettings&)>;

// Runs cases until the runner has no more, and returns the process's exit status.
// `graphs` may be null. `python` is empty unless the process is one.
int serve(const Registry& registry, const PathFactory& make_path, const GraphRunner* graphs,
          const PythonCall& python = {}) noexcept;

}  // namespace opgate
