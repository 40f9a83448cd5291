#pragma once

#include "runner/selection.h"
#include "runner/workers.h"

namespace opgate {

// Whether a signal has asked the program to stop. From the start of its cases on, it then stops its
// workers and leaves a whole result file.
bool is_signalled();

// Runs the cases in workers, writes the reports, and returns the exit status.
int run_cases(const Program& program, Selection& selection, Session& session,
              const Options& options, Workers& workers, std::vector<std::string> notes);

}  // namespace opgate
