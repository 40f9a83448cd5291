#include "formats/cases/target_cells.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/text.h"
#include "formats/cases/columns.h"

namespace opgate {

bool is_own_target(std::string_view name) { return std::ranges::count(kOwnTargets, name) > 0; }

bool names_any(const CaseRow& row, std::string_view column, const std::set<std::string>& names) {
  return std::ranges::any_of(words_in(read_word(row, column)), [&](const std::string& word) {
    return names.contains(lower_case(word));
  });
}

void check_target_cells(const CaseRow& row) {
  for (const std::string_view column : kTargetColumns) {
    if (row.cell(column).empty()) continue;
    const std::string_view cell = read_word(row, column);
    if (cell.find_first_of("!^~*") != std::string_view::npos)
      throw InvalidCase("CASE_SYNTAX_ERROR",
                        "{} is {}; it takes only names, and exclude_targets leaves one out", column,
                        excerpt(cell));
    for (const std::string& word : words_in(cell)) {
      const std::string name = lower_case(word);
      if (is_own_target(name)) continue;
      if (name.starts_with("cpu") || name.starts_with("cuda") || name.starts_with('-') ||
          name == "gpu" || name == "all" || name == "not" || name == "sim" ||
          is_own_target("cpu-" + name) ||
          !nearest_word(name, {kOwnTargets.begin(), kOwnTargets.end()}).empty())
        throw InvalidCase("CASE_SYNTAX_ERROR",
                          "{} holds '{}'; a target is a foreign device's name, or one of {}",
                          column, excerpt(word), fmt::join(kOwnTargets, ", "));
    }
  }
}

}  // namespace opgate
