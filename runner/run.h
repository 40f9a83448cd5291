#pragma once

#include "runner/program.h"
#include "runner/selection.h"
#include "runner/errand_worker.h"

namespace opgate {

// Runs the cases in workers, writes the reports, and returns the exit status.
int run_cases(const Program& program, Selection& selection, const Fitter& fitter,
              const Options& options, ErrandWorker& errands, std::vector<std::string> notes);

}  // namespace opgate
