#pragma once

#include "runner/options.h"
#include "runner/program.h"

namespace opgate {

// For --rerun-failed: takes the names that failed, and their seed, from a result file of opgate's
// or of TTK's. Throws UsageError.
void go_by_earlier_results(const Program& program, Options& options);

}  // namespace opgate
