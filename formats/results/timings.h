// The measurements of --bench: in a result row, in a report, as a table, and against a baseline.
#pragma once

#include <string>
#include <vector>

#include "formats/results/document.h"

namespace opgate {

// JSON with an entry for each leg that was timed. Empty if none was.
std::string timings_cell(const CaseResult& result, const RunFacts& run);
// Those of a result row, each with what tells it from the others.
Json timings_in(const Cells& cells);
// Brings the entries of each case together, and gives them their ratios and shares.
Json side_by_side(const Json& timings);

std::vector<std::string> timing_table(const Json& timings);
std::string timings_csv(const Json& document);

struct SpeedVerdict {
  // What is slower than in the baseline by more than the factor and the noise, or cannot be
  // compared.
  std::vector<std::string> failures;
  std::string note;
};
SpeedVerdict compare_speed(const Json& before, const Json& now, double factor);

}  // namespace opgate
