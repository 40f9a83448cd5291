#pragma once

#include "runner/selection.h"

namespace opgate {

// Reports which cases are invalid, and returns the exit status.
int report_validation(Selection& selection, const Session& session, const Options& options);

// Reports what of each operator the valid cases never reach, and returns the exit status.
int report_coverage(const Selection& selection, const Session& session);

}  // namespace opgate
