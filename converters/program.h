// params_to_cases, whole. A main() only says which operators it has.
#pragma once

#include "core/spec.h"

namespace opgate::converters {

// Returns the exit status.
int run_converter(const Registry& operators, int argc, char** argv) noexcept;

}  // namespace opgate::converters
