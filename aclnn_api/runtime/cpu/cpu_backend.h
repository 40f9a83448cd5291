#pragma once

#include <vector>

#include "aclnn_api/runtime/backend.h"

namespace opgate::acl {

// "cpu", then a target for each instruction set that was compiled, best first.
std::vector<Target> make_cpu_targets();

}  // namespace opgate::acl
