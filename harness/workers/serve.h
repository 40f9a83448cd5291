// A worker's side of the protocol.
#pragma once

#include <functional>
#include <memory>

#include "harness/execution/path.h"
#include "harness/workers/protocol.h"

namespace opgate {

using PathFactory = std::function<std::unique_ptr<Path>(const WorkerSettings&)>;

// Runs cases until the runner has no more, and returns the process's exit status.
// `python` is empty unless the process is one.
int serve(const Registry& registry, const PathFactory& make_path,
          const PythonCall& python = {}) noexcept;

}  // namespace opgate
