// The flags that name what a run reads and writes. These throw UsageError.
#pragma once

#include "harness/runner/flags.h"
#include "harness/runner/options.h"

namespace opgate {

// The case file, the result file and the reports. None may take the place of another.
void choose_files(const Flags& flags, Options& options);
// A run that stops early must not leave an earlier run's report or shard, which may be green.
void discard_earlier_outputs(const Flags& flags);
// Prepare, replay and dumps.
void choose_data(const Flags& flags, Options& options);

}  // namespace opgate
