// Shell commands that repeat one row of a run.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runner/options.h"
#include "runner/target.h"

namespace opgate {

class RerunCommands {
 public:
  explicit RerunCommands(const Options& options);

  // `history` are the rows that must run first, in the same process.
  std::string for_row(const CaseRow& row, const Provider& provider, const Target& target,
                      const std::vector<const CaseRow*>& history) const;
  // What each command starts with. It has all that decides a result, but the row and the target.
  const std::string& start() const { return start_; }

 private:
  std::string start_;
  bool requires_targets_;
  bool has_rows_;
};

}  // namespace opgate
