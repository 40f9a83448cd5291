// --shrink: reduces a run's failures, and writes them as a case file.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "core/case_result.h"
#include "runner/options.h"

namespace opgate {

class Shrinker {
 public:
  Shrinker(const Fitter& fitter, const Options& options) : fitter_(fitter), options_(options) {}

  // Keeps a few failures, and of a probe's only one of each kind.
  void consider(const CaseResult& result);
  // Reduces those that were kept, on the workers of their target.
  void reduce(WorkerPool& pool, const std::string& target, const std::function<bool()>& must_stop);
  // Writes the file. Returns lines for the summary.
  std::vector<std::string> finish();

 private:
  const Fitter& fitter_;
  const Options& options_;
  std::vector<const CaseRow*> failures_;
  std::set<std::string> kinds_;
  std::vector<CaseRow> shrunk_;
  std::vector<std::string> notes_;
};

}  // namespace opgate
