// Which targets a run has. Workers find that out, since the runner loads nothing under test.
#pragma once

#include "runner/options.h"
#include "runner/program.h"
#include "runner/target.h"
#include "runner/workers.h"

namespace opgate {

// Whether a row would run a kernel of opgate's.
bool runs_own_kernel(const CaseRow& row, const Program& program, const Options& options);
// In the order in which they run. Throws UsageError for an unknown name or device.
std::vector<Target> choose_targets(const CaseFile& file, const Program& program,
                                   const Options& options, Workers& workers);
// For --list-targets. Returns the exit status.
int list_targets(const Program& program, const Options& options);

// For --list-ops.
int list_operators(const Program& program, const Options& options);

}  // namespace opgate
