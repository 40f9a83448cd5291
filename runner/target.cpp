#include "runner/target.h"

#include <algorithm>

#include "core/text.h"
#include "formats/cases/columns.h"
#include "formats/cases/target_cells.h"

namespace opgate {
namespace {

// A known failure excuses the kernel. It does not excuse a bad row, a hook, or a lack of memory.
bool is_kernels_failure(const LegResult& leg) {
  if (leg.outcome >= Outcome::timeout) return leg.was_in_operator;
  // PyTorch's allocators raise, as an operator that refuses does.
  const auto says = [&](const char* words) { return leg.reason.find(words) != std::string::npos; };
  return leg.outcome == Outcome::fail ||
         (leg.outcome == Outcome::error && leg.word == "EXECUTE_FAILED" && !says("out of memory") &&
          !says("can't allocate memory"));
}

}  // namespace

std::optional<LegResult> Target::exclusion_of(const CaseRow& row) const {
  const char* column = nullptr;
  if (!words_in(read_word(row, "targets")).empty() && !names_any(row, "targets", names))
    column = "targets";
  if (names_any(row, "exclude_targets", names)) column = "exclude_targets";
  if (column == nullptr) return {};
  return {{.outcome = Outcome::skip,
           .word = "UNSUPPORTED",
           .reason = fmt::format("{} is {}, and the target is {}", column,
                                 excerpt(row.cell(column)), name)}};
}

void Target::apply_known_failure(const CaseRow& row, bool is_probe,
                                 std::vector<LegResult>& legs) const {
  if (!names_any(row, "known_failing_targets", names)) return;
  // A probe has other shapes than its case, so it need not fail.
  const bool passed =
      !is_probe && std::ranges::count(legs, Outcome::pass, &LegResult::outcome) == std::ssize(legs);
  for (LegResult& leg : legs) {
    if (is_kernels_failure(leg)) leg.outcome = Outcome::xfail;
    if (!passed) continue;
    leg.outcome = Outcome::xpass;
    leg.reason = fmt::format("it passed on {}, but known_failing_targets is {}", name,
                             excerpt(row.cell("known_failing_targets")));
  }
}

}  // namespace opgate
