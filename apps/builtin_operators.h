#pragma once

#include "core/spec.h"

namespace opgate {

Registry builtin_operators();

}  // namespace opgate
