// A case's row in the result file. docs/files.md describes its columns.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/case_result.h"
#include "formats/cases/case_file.h"

namespace opgate {

using Cells = std::map<std::string, std::string, std::less<>>;

std::vector<std::string> result_columns(Api api);
Cells result_cells(const CaseRow& row, const CaseResult& result, const RunFacts& run);
// The row's own cells as a result file repeats them.
Cells input_cells(const CaseRow& row, Api api);
// Enough of a written row for a summary and the exit status. It must have every column.
LegResult result_in(const Cells& cells);

}  // namespace opgate
