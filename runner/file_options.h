// The flags that name what a run reads and writes. These throw UsageError.
#pragma once

#include "runner/flags.h"
#include "runner/options.h"

namespace opgate {

// The case file, the result file and the reports. None may take the place of another.
void choose_files(const Flags& flags, const TypedWords& words, Options& options);
// Prepare, replay and dumps.
void choose_data(const Flags& flags, Options& options);

}  // namespace opgate
