#pragma once

#include <filesystem>
#include <memory>

#include "harness/execution/path.h"

namespace opgate {

// The two-phase C API of a library. The file itself must define both calls of an operator.
std::unique_ptr<Path> make_aclnn_path(const std::filesystem::path& library, int64_t kept_bytes);

}  // namespace opgate
