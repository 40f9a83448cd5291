#include "harness/reports/case_result.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace opgate {

Outcome CaseResult::outcome() const {
  return std::ranges::max_element(legs, {}, &LegResult::outcome)->outcome;
}

std::set<std::string> CaseResult::warnings() const {
  std::set<std::string> texts;
  for (const LegResult& leg : legs) {
    for (const Comparison& output : leg.outputs) {
      if (!is_probe && !output.warning.empty())
        texts.insert(fmt::format("{}: {}", output.label, output.warning));
    }
  }
  return texts;
}

std::string CaseResult::reason(const RunFacts& run) const {
  if (std::ranges::count(legs, legs.front().reason, &LegResult::reason) == std::ssize(legs))
    return legs.front().reason;
  std::vector<std::string> reasons;
  for (std::size_t i = 0; i < legs.size(); ++i) {
    if (!legs[i].reason.empty())
      reasons.push_back(fmt::format("[{}] {}", run.legs[i], legs[i].reason));
  }
  return fmt::format("{}", fmt::join(reasons, " "));
}

}  // namespace opgate
