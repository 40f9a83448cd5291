#pragma once

#include <functional>
#include <string>
#include <vector>

#include "harness/runner/options.h"
#include "harness/workers/worker_pool.h"

namespace opgate {

// Shrinks each of the rows, writes the results as a case file, and returns notes.
std::vector<std::string> shrink_failures(const std::vector<const CaseRow*>& failures,
                                         WorkerPool& pool, const Fitter& fitter,
                                         const Options& options,
                                         const std::function<bool()>& must_stop);

}  // namespace opgate
