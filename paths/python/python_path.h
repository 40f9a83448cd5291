// The harness inside a Python worker. It owns the memory and judges; Python only makes the call.
#pragma once

#include "core/spec.h"

namespace opgate {

struct GraphRunner;  // runner/graph_runner.h

// Takes a JSON request and gives a JSON reply, which stays valid until the next call.
// opgate/worker.py is the other side.
using PythonCallback = const char* (*)(const char* request);

// Returns the worker's exit status.
int serve_from_python(const Registry& registry, PythonCallback callback,
                      const GraphRunner* graphs = nullptr) noexcept;

}  // namespace opgate
