// The names of targets, and the columns that hold them.
#pragma once

#include <array>
#include <set>
#include <string>
#include <string_view>

#include "formats/cases/case_file.h"

namespace opgate {

// Those of any build of opgate, for any processor.
inline constexpr auto kOwnTargets = std::to_array<std::string_view>(
    {"cpu", "cpu-avx3", "cpu-avx2", "cpu-sse4", "cpu-sse2", "cpu-neon_bf16", "cpu-neon",
     "cpu-neon_without_aes", "cpu-emu128", "cuda", "cuda-sim"});
inline constexpr auto kTargetColumns =
    std::to_array<std::string_view>({"targets", "exclude_targets", "known_failing_targets"});

bool is_own_target(std::string_view name);
// Whether the cell holds one of these names, which are in lower case.
bool names_any(const CaseRow& row, std::string_view column, const std::set<std::string>& names);
// Any other name may be a foreign device's, so only a misspelling of ours throws InvalidCase.
void check_target_cells(const CaseRow& row);

}  // namespace opgate
