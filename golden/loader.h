#pragma once

#include <string>

#include "core/golden.h"

namespace opgate {

// The golden of an operator, from the build of `module` that suits this processor best.
GoldenFactory load_golden(const std::string& operator_name,
                          const std::string& module = "opgate_golden");

}  // namespace opgate
