// From a param set to named rows that the runners take, or to what is wrong with it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "converters/options.h"
#include "converters/param_set.h"
#include "formats/cases/case_file.h"

namespace opgate::converters {

using RowsByPath = std::map<Api, std::vector<CaseRow>>;

struct Conversion {
  RowsByPath rows;
  int cases = 0;
  int disabled = 0;
  std::vector<std::string> notes;
  std::vector<std::string> errors;  // the rows are incomplete unless this is empty
};

// Throws UsageError if the result would be over a limit.
Conversion convert(const ParamSet& set, const Options& options);

}  // namespace opgate::converters
