// Which golden judges a case.
#pragma once

#include <set>
#include <vector>

#include "engine/cases/binding.h"
#include "engine/cases/reference.h"

namespace opgate {

// Once the call has its data. For an operator with open results this runs the golden, and adds the
// tensors that it says are returned.
void attach_golden(BoundCase& bound);
// Lets stored goldens judge a case that has no other, if each output has one or is `exempt`.
// `scales` has the magnitudes and others of each output, or is empty.
void fall_back_on_stored(BoundCase& bound, const std::set<std::size_t>& exempt,
                         std::vector<Reference::Output> scales);

// Each output's golden in one piece, complex numbers as their parts.
std::vector<std::vector<double>> golden_values(const BoundCase& bound);

}  // namespace opgate
