#pragma once

#include <map>

#include "formats/results/result_file.h"
#include "runner/load_log.h"
#include "runner/selection.h"

namespace opgate {

// The libraries and the file of --supports, each as name=SHA-256.
std::string fingerprint_of(std::vector<std::string> libraries, const Options& options);

// The rows of the result file that --resume keeps. `rerun_start` tells whether they came from the
// same flags. Throws UsageError where going on would lose rows or mix two runs.
KeptRows rows_to_keep(const Selection& selection, const Options& options,
                      const std::string& fingerprint, const std::string& rerun_start);

}  // namespace opgate
