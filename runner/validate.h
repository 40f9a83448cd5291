#pragma once

#include "runner/selection.h"

namespace opgate {

// Reports which cases are invalid, and returns the exit status.
int report_validation(Selection& selection, const Fitter& fitter, const Options& options);

// Reports what of each operator the valid cases never reach, and returns the exit status.
int report_coverage(const Selection& selection, const Fitter& fitter);

}  // namespace opgate
