#pragma once

#include "harness/runner/selection.h"

namespace opgate {

// Reports which cases are invalid, and returns the exit status.
int report_validation(const Selection& selection, const Options& options);

}  // namespace opgate
