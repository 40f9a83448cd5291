#include "golden/ensemble/hull.h"

#include <fmt/format.h>

namespace opgate::ensemble {

Hull::Hull(const Part& part, std::span<const int64_t> golden) : part_(part), golden_(golden) {}

void Hull::add_run(const int64_t* run) {
  if (ranges_.empty()) {
    if (std::equal(golden_.begin(), golden_.end(), run)) return;
    ranges_.reserve(golden_.size());
    for (const int64_t value : golden_) ranges_.push_back({value, value, 0});
  }
  for (std::size_t i = 0; i < golden_.size(); ++i) {
    Range& range = ranges_[i];
    range = {std::min(range.lowest, run[i]), std::max(range.highest, run[i]),
             range.loose_bits | (run[i] ^ golden_[i])};
  }
}

Comparison Hull::judge(const int64_t* actual) const {
  Comparison result{.label = part_.whole.label, .judged = std::ssize(golden_)};
  Explanation explanation(part_);
  Difference worst;
  for (int64_t i = 0; i < result.judged; ++i) {
    const Range range = ranges_.empty() ? Range{golden_[i], golden_[i], 0} : ranges_[i];
    const bool may_be_packed = range.highest / 2 - range.lowest / 2 >= 8;
    if (range.lowest <= actual[i] && actual[i] <= range.highest &&
        (!may_be_packed || ((actual[i] ^ golden_[i]) & ~range.loose_bits) == 0))
      continue;
    const Difference error =
        explanation.add(i, static_cast<double>(actual[i]), static_cast<double>(golden_[i]));
    if (result.errors++ == 0) worst = error;
  }
  result.verdict = result.errors == 0 ? Verdict::pass : Verdict::fail;
  if (result.errors == 0) return result;
  result.check = "values";
  result.reason = fmt::format("{} of {} elements are wrong, however ties and boundaries fall",
                              result.errors, result.judged);
  result.pattern = explanation.pattern();
  explanation.show(worst, result);
  return result;
}

}  // namespace opgate::ensemble
