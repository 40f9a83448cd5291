#pragma once

#include <string>
#include <vector>

#include "core/case.h"
#include "core/result.h"
#include "core/spec.h"

namespace opgate {

// What is the same for every row of a run.
struct RunFacts {
  Api api = Api::aclnn;
  std::vector<std::string> targets;
  uint64_t seed = 0;
  std::vector<std::string> legs;
  std::string fingerprint;  // of the files under test
  std::string setting;      // for the summary
};

// Reports name a row's target where the run has several.
std::string title_on(const std::string& title, const std::string& target, bool has_several);

struct CaseResult {
  std::string name;
  std::string place;
  Provider provider;
  bool is_negative = false;     // the call had to be refused
  std::vector<LegResult> legs;  // one for each of the run's
  std::string target;
  std::string rerun;  // a shell command that repeats this row
  bool is_probe = false;
  std::optional<uint64_t> stored_seed;

  std::string shard;

  Outcome outcome() const;
  std::string title(const RunFacts& run) const;
  // Why a pass proves little. Some probes are meant to, so that is not said of a probe.
  std::set<std::string> warnings() const;
  // Why it did not pass. Legs are named where they differ.
  std::string reason(const RunFacts& run) const;
};

// What a run's cases add up to.
class Tally {
 public:
  void add(const CaseResult& result);
  bool has_failed() const { return failed_; }
  int exit_status() const;

 private:
  bool failed_ = false;
  bool any_ran_ = false;
  // A refusal says nothing of any value, so it cannot vouch for a run whose other cases were
  // skipped.
  bool any_refused_ = false;
  bool any_left_unjudged_ = false;
};

}  // namespace opgate
