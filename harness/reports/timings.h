// The measurements of --bench: in a result row, in a report, as a table, and against a baseline.
#pragma once

#include <string>
#include <vector>

#include "harness/reports/document.h"

namespace opgate {

// JSON with an entry for each leg that was timed. Empty if none was.
std::string timings_cell(const CaseResult& result, const RunFacts& run);
// Those of a result row, each with what tells it from the others.
Json timings_in(const Cells& cells);
// Brings the entries of each case together, and gives them their ratios and shares.
Json side_by_side(const Json& timings);

std::vector<std::string> timing_table(const Json& timings);
std::string timings_csv(const Json& document);
// A line for each entry that is slower than in the baseline by more than the factor and the noise,
// or one that says that none could be compared.
std::vector<std::string> slowdowns(const Json& before, const Json& now, double factor);

}  // namespace opgate
