#include "harness/reports/reports.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "core/errors.h"
#include "harness/files/file.h"
#include "harness/reports/baseline.h"
#include "harness/reports/document.h"
#include "harness/reports/html.h"
#include "harness/reports/junit.h"

namespace opgate {

Reports::Reports(ReportFiles files) : files_(std::move(files)) {
  if (files_.baseline) baseline_ = std::make_shared<Baseline>(*files_.baseline);
  for (const auto& file : {files_.junit, files_.json, files_.html}) {
    if (!file || std::filesystem::is_other(*file)) continue;
    make_folder(file->parent_path());
    const NewFile trial(*file);
  }
}

std::vector<std::string> Reports::write(const std::vector<Cells>& rows, RunEnd& end) const {
  const std::size_t problems = end.problems.size();
  std::vector<std::string> notes = write_each(rows, end);
  // The reports that were written must have that failure too.
  if (RunEnd again = end; end.problems.size() > problems) write_each(rows, again);
  return notes;
}

std::vector<std::string> Reports::write_each(const std::vector<Cells>& rows, RunEnd& end) const {
  std::vector<std::string> notes;
  if (!files_.any()) return notes;
  Json document = make_document(rows, end);
  if (baseline_) {
    document["baseline"] = baseline_->changes_in(document);
    notes = describe_changes(document["baseline"]);
  }
  const auto write_one = [&](const std::optional<std::filesystem::path>& file, const auto& render) {
    try {
      if (!file) return;
      write_file(*file, render(document));
      notes.push_back("report: " + file->string());
    } catch (const UsageError& error) {
      end.problems.emplace_back(error.what());
      if (end.exit_status == 0) end.exit_status = 2;
    }
  };
  write_one(files_.json, [](const Json& whole) { return whole.dump(1) + "\n"; });
  write_one(files_.junit, junit_text);
  write_one(files_.html, html_text);
  return notes;
}

}  // namespace opgate
