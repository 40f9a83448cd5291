// Which rows the flags ask for.
#pragma once

#include <string>
#include <vector>

#include "runner/options.h"

namespace opgate {

// A row, or one of its probes.
struct Wanted {
  const CaseRow* row;
  std::string probe;  // its whole name
  auto operator<=>(const Wanted&) const = default;
};

// In lower case.
std::set<std::string> markers_of(const CaseRow& row);
// A row that cannot be read fits, so that it is reported.
bool fits_markers(const CaseRow& row, const Filters& filters, bool on_gpu);

// In the order in which they run. Throws UsageError when a flag names what the file lacks.
std::vector<Wanted> wanted_rows(const CaseFile& file, const Filters& filters, uint64_t seed);

}  // namespace opgate
