#pragma once

#include "harness/runner/program.h"
#include "harness/runner/selection.h"

namespace opgate {

// Runs the cases in workers, writes the reports, and returns the exit status.
int run_cases(const Program& program, Selection& selection, const Fitter& fitter,
              const Options& options);

}  // namespace opgate
