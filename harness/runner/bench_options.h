#pragma once

#include "harness/runner/flags.h"
#include "harness/runner/options.h"

namespace opgate {

// After the workers and the files are chosen. Throws UsageError.
void choose_bench(const Flags& flags, Options& options);

}  // namespace opgate
