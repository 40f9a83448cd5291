// The arguments that are plain numbers or flags.
#pragma once

#include <set>

#include "engine/learning/teacher.h"

namespace opgate::learning {

// Before the axes are known. A whole number may be a size. Where it may as well be the longest
// of some lengths, that size is pinned.
void guess_ties(Model& model, std::set<int64_t>& pinned);

// At the base. A number that the reference ignores may be a capacity, or a count of elements. One
// that it heeds may have to stay within an axis.
void limit_by_numbers(Model& model, const Teacher& teacher);

// Each flag flipped, and each number moved until it matters.
std::vector<Departure> moved_numbers(const Model& model, const Teacher& teacher);

}  // namespace opgate::learning
