// What a run of a graph adds to a result row and to the reports.
#pragma once

#include "formats/results/document.h"

namespace opgate {

// JSON with an entry for each leg. Empty for a case.
std::string graph_cell(const CaseResult& result, const RunFacts& run);
std::vector<std::string> drift_notes(const Json& document);
// Of each target and leg.
std::string graph_timings_csv(const Json& document);
std::string graph_timings_json(const Json& document);

}  // namespace opgate
