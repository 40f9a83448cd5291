#pragma once

#include <filesystem>
#include <string>

#include "harness/runner/options.h"

namespace opgate {

// Makes shell commands that repeat one row from any folder. They leave the run's results alone.
class RerunCommands {
 public:
  RerunCommands(const std::filesystem::path& program, const Options& options);
  std::string for_row(const CaseRow& row) const;

 private:
  std::string before_;
  std::string after_;
};

}  // namespace opgate
