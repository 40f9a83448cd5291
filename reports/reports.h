// --json, --junit, --html and --baseline. All are made from the document of the result rows, so a
// resumed or merged run has the reports of a plain one.
#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "formats/results/document.h"

namespace opgate {

class Baseline;

struct ReportFiles {
  std::optional<std::filesystem::path> junit, json, html, baseline, timings, graph_timings;
  std::vector<std::filesystem::path> beside;  // reports whose timings join this run's
  std::optional<double> max_slowdown;         // a factor
  bool is_always_made = false;                // for the summary
  bool shows_graph_timings = false;
  bool json_is_read = false;  // as the baseline, or by --beside

  bool any() const { return junit || json || html || baseline || timings || is_always_made; }
};

class Reports {
 public:
  // Reads the baseline, and throws UsageError now if a file could not be written later.
  explicit Reports(ReportFiles files);

  // Returns notes for the summary. A report that cannot be written is added to the run's problems.
  std::vector<std::string> write(Json document, RunEnd& end) const;

 private:
  std::vector<std::string> write_each(nlohmann::json document, RunEnd& end, bool writes_json) const;

  ReportFiles files_;
  std::shared_ptr<const Baseline> baseline_;
  std::shared_ptr<nlohmann::json> beside_;
};

}  // namespace opgate
