#pragma once

#include <memory>

#include "paths/python/interface.h"

namespace opgate {

// The engine owns the memory and judges; Python only makes the call.
std::unique_ptr<Path> make_python_path(std::shared_ptr<Launcher> launcher,
                                       const PathSettings& settings);

}  // namespace opgate
