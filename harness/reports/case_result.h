#pragma once

#include <string>
#include <vector>

#include "harness/cases/case_file.h"
#include "harness/execution/result.h"

namespace opgate {

// What is the same for every row of a run.
struct RunFacts {
  Api api = Api::aclnn;
  std::string input;  // the case file, as the user named it
  std::string target;
  uint64_t seed = 0;
  Standard standard = Standard::strict;
  std::vector<std::string> legs;
};

struct CaseResult {
  const CaseRow* row = nullptr;
  std::vector<LegResult> legs;  // one for each of the run's
  std::string rerun;            // a shell command that repeats this row alone

  Outcome outcome() const;
  // Why it did not pass. Legs are named where they differ.
  std::string reason(const RunFacts& run) const;
};

}  // namespace opgate
