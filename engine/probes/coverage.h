// What a case reaches of its operator's spec, and cases that reach all of it.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "engine/cases/domain.h"

namespace opgate {

// An aspect and its value, such as "the dtype of x" and "float16".
using Feature = std::pair<std::string, std::string>;
using Features = std::set<Feature>;

Features features_of(const BoundCase& bound);
// Those of the small calls near this one that are legal and supported.
Features reachable_features(const Draft& start, const Domain& domain);
// Small legal cases. Each adds as many features, and then pairs of them, as a short search finds.
std::vector<Case> random_cases(const OpSpec& built_in, const Domain& domain, int count,
                               uint64_t seed);

}  // namespace opgate
