#pragma once

#include <string>
#include <vector>

#include "core/spec.h"

namespace opgate {

// For --list-ops: lines with the signatures on these paths, the forms and the tolerances.
std::string describe_operator(const OpSpec& spec, const std::vector<Api>& paths);

}  // namespace opgate
