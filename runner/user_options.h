#pragma once

#include "runner/flags.h"
#include "runner/options.h"

namespace opgate {

// Reads the flags for a user's own operators and Python. Throws UsageError.
void choose_user_settings(const Flags& flags, Options& options);

}  // namespace opgate
