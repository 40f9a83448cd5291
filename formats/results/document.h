// A run as JSON, from which the other reports are made. docs/reports.md describes it.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "reports/reports.h"

namespace opgate {

using Json = nlohmann::json;

inline constexpr const char* kReportFormat = "opgate-results";
inline constexpr int kReportVersion = 1;

// Throws UsageError, which names the flag.
Json read_document(const std::filesystem::path& file, const char* flag);
// Its strings are valid UTF-8.
Json make_document(const std::vector<Cells>& rows, const RunEnd& end);
// The machine, the versions, and the commit of the working folder.
Json environment_facts();

bool has_several_targets(const Json& document);

}  // namespace opgate
