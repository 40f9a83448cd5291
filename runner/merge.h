#pragma once

#include "runner/options.h"

namespace opgate {

// Joins the shards' result files, writes the reports, and returns the exit status that one run
// would have had. Throws UsageError unless the files are all of one whole run.
int merge_shards(const Options& options);

}  // namespace opgate
