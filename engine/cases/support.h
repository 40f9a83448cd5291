#pragma once

#include <optional>
#include <string>

#include "core/support.h"
#include "engine/cases/binding.h"

namespace opgate {

// Why the case is outside what is supported; nothing if it is inside. No call that must be refused
// is outside.
std::optional<std::string> why_unsupported(const BoundCase& bound, const OperatorSupport& support);

// The reason for skipping a case that needs the extension.
std::string outside_contract(const Extension& extension);

}  // namespace opgate
