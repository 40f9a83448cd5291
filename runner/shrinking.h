// --shrink: reduces a run's failures, and writes them as a case file.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "core/case_result.h"
#include "runner/selection.h"

namespace opgate {

class Shrinker {
 public:
  Shrinker(Session& session, const Options& options) : session_(session), options_(options) {}

  // Keeps a few failures, and of a probe's only one of each kind.
  void consider(const SelectedCase& each, const CaseResult& result);
  // Reduces those that were kept, on the workers of their target.
  void reduce(const std::string& target);
  // Writes the file. Returns lines for the summary.
  std::vector<std::string> finish();

 private:
  void explain(const SelectedCase& each);

  Session& session_;
  const Options& options_;
  std::vector<const SelectedCase*> failures_;
  std::set<std::string> kinds_;
  std::vector<CaseRow> shrunk_;
  std::vector<std::string> notes_;
};

}  // namespace opgate
