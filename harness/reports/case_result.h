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
  std::string fingerprint;  // of the files under test
};

struct CaseResult {
  const CaseRow* row = nullptr;
  std::vector<LegResult> legs;  // one for each of the run's
  std::string rerun;            // a shell command that repeats this row
  bool is_probe = false;

  Outcome outcome() const;
  // Why a pass proves little. Some probes are meant to, so a probe has none.
  std::set<std::string> warnings() const;
  // Why it did not pass. Legs are named where they differ.
  std::string reason(const RunFacts& run) const;
};

}  // namespace opgate
