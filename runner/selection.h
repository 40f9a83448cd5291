// Which rows a run covers, and what is known of each before any worker starts.
#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "engine/session.h"
#include "replay/stored_data.h"
#include "runner/options.h"
#include "runner/target.h"

namespace opgate {

struct SelectedCase {
  const CaseRow* row = nullptr;
  std::shared_ptr<const Case> probe;  // if it is one; its row is then made for the reports
  Provider provider;
  const Target* target = nullptr;
  std::size_t position = 0;  // in the result file
  int64_t bytes = 0;
  // The result of a case that cannot run.
  std::optional<LegResult> refusal;

  FoundData data;
  const CaseRow* origin = nullptr;  // of a probe

  bool is_probe() const { return probe != nullptr; }
  // Throws InvalidCase.
  Case to_case(const Session& session) const;
};

struct Selection {
  std::vector<SelectedCase> cases;  // in the order in which they run, target by target
  std::vector<Target> targets;
  std::list<CaseRow> probe_rows;
  std::size_t disabled = 0;
  std::vector<std::string> warnings;
};

// Throws UsageError when a flag names what the file lacks, or no case is left.
Selection select_cases(const CaseFile& file, const Session& session, const Options& options);
// Repeats the cases for each target, as far as -m allows. Throws UsageError if none is left.
void spread_over_targets(Selection& selection, std::vector<Target> targets, const Options& options);
// Finds and checks the files that hold the case's data, if it has any, and may refuse the case.
void attach_stored_data(SelectedCase& selected, const Session& session, const Options& options);
// In bytes of tensor data that take as long. It is the same on every machine, and never 0.
int64_t cost_of(const SelectedCase& selected, const Options& options);

}  // namespace opgate
