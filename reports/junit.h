#pragma once

#include <string>

#include "formats/results/document.h"

namespace opgate {

// One test for each row. A run that fails for another reason has a failing test too.
std::string junit_text(const Json& document);

}  // namespace opgate
