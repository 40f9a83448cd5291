// A run as JSON, from which the other reports are made. docs/files.md describes it.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <filesystem>

#include "formats/results/result_cells.h"

namespace opgate {

using Json = nlohmann::json;

inline constexpr const char* kReportFormat = "opgate-results";
inline constexpr int kReportVersion = 1;

Json json_of(const Literal& literal);

// Throws UsageError, which names the flag.
Json read_document(const std::filesystem::path& file, const char* flag);
struct RunEnd {
  Api api = Api::aclnn;
  std::string input;                  // empty after a merge
  std::vector<std::string> problems;  // failures that belong to no case
  int exit_status = 0;
};

// The entries of its list `cases`. Their strings, like all of a document, are valid UTF-8.
Json cases_in(const std::vector<Cells>& rows, Api api);
// One such entry, of a case that has no row in a file.
Json entry_of(const CaseResult& result, const RunFacts& run);
// Without libraries and timings.
Json document_of(Json cases, const RunEnd& end);
Json make_document(const std::vector<Cells>& rows, const RunEnd& end);
// The machine, the versions, and the commit of the working folder.
Json environment_facts();

bool has_several_targets(const Json& document);

}  // namespace opgate
