#include "core/case_result.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace opgate {

Outcome CaseResult::outcome() const {
  const auto rank = [](const LegResult& leg) {
    return leg.word == kNotCompiled ? -1 : static_cast<int>(leg.outcome);
  };
  return std::ranges::max_element(legs, {}, rank)->outcome;
}

std::string title_on(const std::string& title, const std::string& target, bool has_several) {
  return has_several ? fmt::format("{} on {}", title, target) : title;
}

std::string CaseResult::title(const RunFacts& run) const {
  return title_on(title_of(name, provider), target, run.targets.size() > 1);
}

std::set<std::string> CaseResult::warnings() const {
  std::set<std::string> texts;
  for (const LegResult& leg : legs) {
    texts.insert(leg.warnings.begin(), leg.warnings.end());
    for (const Comparison& output : leg.outputs) {
      if (!is_probe && !output.warning.empty())
        texts.insert(fmt::format("{}: {}", output.label, output.warning));
      if (output.verdict == Verdict::pass && !output.second_opinion.empty())
        texts.insert(fmt::format("{}: {} passes it, but {}", output.label,
                                 is_ttk(output.criteria.standard)
                                     ? name_of(output.criteria.standard)
                                     : "the plugin's rule",
                                 output.second_opinion));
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

void Tally::add(const CaseResult& result) {
  failed_ = failed_ || fails_run(result.outcome());
  const bool ran = result.outcome() == Outcome::pass || result.outcome() == Outcome::xfail ||
                   result.legs.front().word == kSuppressed;
  (result.is_negative ? any_refused_ : any_ran_) |= ran;
  any_left_unjudged_ |= !result.is_negative && !ran;
}

int Tally::exit_status() const {
  if (failed_) return 1;
  return any_ran_ || (any_refused_ && !any_left_unjudged_) ? 0 : 2;
}

}  // namespace opgate
