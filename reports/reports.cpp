#include "reports/reports.h"

#include <nlohmann/json.hpp>
#include <sstream>
#include <utility>

#include "core/errors.h"
#include "core/text.h"
#include "formats/files/file.h"
#include "formats/results/document.h"
#include "formats/results/graph_reports.h"
#include "formats/results/timings.h"
#include "reports/baseline.h"
#include "reports/html.h"
#include "reports/junit.h"

namespace opgate {

Reports::Reports(ReportFiles files)
    : files_(std::move(files)), beside_(std::make_shared<Json>(Json::array())) {
  if (files_.baseline) baseline_ = std::make_shared<Baseline>(*files_.baseline);
  if (files_.max_slowdown && baseline_->timings().empty())
    throw UsageError("--max-slowdown needs a baseline that was written with --bench");
  for (const std::filesystem::path& file : files_.beside) {
    const Json timings = read_document(file, "--beside").at("timings");
    if (timings.empty())
      throw UsageError("{}: --beside needs a report that was written with --bench", file.string());
    beside_->insert(beside_->end(), timings.begin(), timings.end());
  }
  for (const auto& file :
       {files_.junit, files_.json, files_.html, files_.timings, files_.graph_timings}) {
    if (!file || std::filesystem::is_other(*file)) continue;
    make_folder(file->parent_path());
    const NewFile trial(*file);
  }
}

std::vector<std::string> Reports::write(Json document, RunEnd& end) const {
  SpeedVerdict speed;
  if (files_.max_slowdown && end.exit_status <= 1)
    speed = compare_speed(baseline_->timings(), document.at("timings"), *files_.max_slowdown);
  end.problems.insert(end.problems.end(), speed.failures.begin(), speed.failures.end());
  if (!speed.failures.empty()) end.exit_status = 1;
  document["timings"].insert(document["timings"].begin(), beside_->begin(), beside_->end());
  document["timings"] = side_by_side(document["timings"]);
  const std::size_t problems = end.problems.size();
  // A slow run that became the baseline would pass when it is tried again.
  const bool is_whole =
      end.exit_status <= 1 && std::ranges::none_of(document.at("cases"), [](const Json& each) {
        return each.at("reason") == kNotRunReason;
      });
  const bool writes_json = !files_.json_is_read || (is_whole && speed.failures.empty());
  std::vector<std::string> notes = write_each(document, end, writes_json);
  if (!writes_json)
    notes.emplace_back(
        "the file of --json stays as it was, since this run is unfit for a baseline");
  // The reports that were written must have that failure too.
  if (RunEnd again = end; end.problems.size() > problems) write_each(document, again, writes_json);
  if (!speed.note.empty()) notes.push_back(speed.note);
  return notes;
}

std::vector<std::string> Reports::write_each(Json document, RunEnd& end, bool writes_json) const {
  document["problems"] =
      Json::parse(Json(end.problems).dump(-1, ' ', false, Json::error_handler_t::replace));
  document["exit_status"] = end.exit_status;
  std::vector<std::string> notes = timing_table(document.at("timings"));
  std::ranges::move(drift_notes(document), std::back_inserter(notes));
  std::istringstream table(files_.shows_graph_timings ? graph_timings_csv(document) : "");
  for (std::string line; std::getline(table, line);) notes.emplace_back(trim(line));
  if (baseline_) {
    document["baseline"] = baseline_->changes_in(document);
    std::ranges::move(describe_changes(document["baseline"]), std::back_inserter(notes));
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
  if (writes_json) write_one(files_.json, [](const Json& whole) { return whole.dump(1) + "\n"; });
  write_one(files_.junit, junit_text);
  write_one(files_.html, html_text);
  write_one(files_.timings, timings_csv);
  write_one(files_.graph_timings, files_.graph_timings.value_or("").extension() == ".csv"
                                      ? graph_timings_csv
                                      : graph_timings_json);
  return notes;
}

}  // namespace opgate
