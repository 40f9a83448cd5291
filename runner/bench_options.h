#pragma once

#include "runner/flags.h"
#include "runner/options.h"

namespace opgate {

// After the workers and the files are chosen. Throws UsageError.
void choose_bench(const Flags& flags, Options& options);

}  // namespace opgate
