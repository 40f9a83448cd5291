#pragma once

#include <memory>

#include "engine/run/path.h"

namespace opgate {

// The two-phase C API of a stack of libraries.
std::unique_ptr<Path> make_aclnn_path(const PathSettings& settings);

}  // namespace opgate
