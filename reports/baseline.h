// What has changed since an earlier JSON report.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "formats/results/document.h"

namespace opgate {

class Baseline {
 public:
  // Throws UsageError.
  explicit Baseline(const std::filesystem::path& file);

  // The lists new_failures, fixed, vanished and grown. An entry has a name and a note. A caution
  // says that the baseline tested something else.
  Json changes_in(const Json& document) const;
  const Json& timings() const { return *timings_; }

 private:
  std::string caution_for(const Json& document) const;

  struct Entry {
    std::string name, target;
    Outcome outcome = Outcome::error;
    std::string reason;
    uint64_t seed = 0;
    std::map<std::string, double> errors;  // the largest of each output on each leg
  };
  static std::vector<Entry> entries_in(const Json& document);
  static std::string growth(const Entry& before, const Entry& now);

  std::string file_;
  std::string subject_;
  std::string standards_;
  std::vector<Entry> entries_;
  std::shared_ptr<const Json> timings_;
  bool has_several_targets_ = false;
};

// Lines for the summary.
std::vector<std::string> describe_changes(const Json& changes);

}  // namespace opgate
