// Between a row's cells and the case that they describe.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/case.h"
#include "formats/cases/case_file.h"

namespace opgate {

// A number in quotes becomes one where an operator of the registry wants that. Throws InvalidCase.
Case parse_case(const CaseRow& row, Api api, const Registry& registry = {});

// The row that parse_case() reads as this case.
CaseRow row_of(const Case& test, Api api);
// For a case that was made from that of `origin`. What it has left alone keeps its spelling, and so
// do the cells that are no part of a case, such as the remark.
CaseRow row_of(const Case& made, Api api, const CaseRow& origin);

// False for a row that is switched off. Nothing where the cell, or the row, cannot be read.
std::optional<bool> is_enabled(const CaseRow& row);
// Nothing likewise.
std::optional<int64_t> priority_of(const CaseRow& row);
// Whether soc_series admits the device. A series is the start of its devices' names.
bool suits_soc(const CaseRow& row, std::string_view soc);
// False too where the cell cannot be read.
bool must_be_refused(const CaseRow& row);
// Empty for the usual golden, and for none.
std::string golden_api_of(const CaseRow& row);
// Those in its brackets. Throws InvalidCase.
NamedValues golden_options_of(const CaseRow& row);

inline constexpr const char* kReadFailure = "MANUAL_DATA_READ_FAILURE";
// What a manual_*_binaries column names, with an empty name for None. A file is looked for in the
// working folder, then in `beside`. Throws InvalidCase.
std::vector<std::string> files_named(const CaseRow& row, std::string_view name,
                                     const std::filesystem::path& beside);

}  // namespace opgate
