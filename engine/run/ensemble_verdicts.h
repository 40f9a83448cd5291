// Under `strict`, a Python golden is judged as verify() judges: by its rounding ensemble.
#pragma once

#include "engine/cases/binding.h"
#include "engine/run/modelled_verdicts.h"
#include "golden/comparator/comparator.h"

namespace opgate {

// Not where a stored golden disagrees with the Python one, since both must then be met.
bool has_ensemble(const BoundCase& bound);

// Gives the ensemble's verdict to each comparison that has left the values to it. `modelled` has
// each output of a contract's Eigen golden, or else none.
void take_ensemble_verdicts(const BoundCase& bound, const std::vector<Actual>& actuals,
                            const std::vector<ModelledOutput>& modelled,
                            std::vector<Comparison>& comparisons);

}  // namespace opgate
