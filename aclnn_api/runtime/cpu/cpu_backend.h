#pragma once

#include <vector>

#include "aclnn_api/runtime/backend.h"

namespace opgate::acl {

// "cpu", then one back end for each instruction set that is both compiled and usable, best first.
// They live as long as the process.
std::vector<Backend*> make_cpu_backends();

}  // namespace opgate::acl
