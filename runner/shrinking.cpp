#include "runner/shrinking.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "formats/cases/csv.h"
#include "formats/files/file.h"
#include "formats/files/outputs.h"
#include "engine/probes/shrink.h"
#include "runner/earlier_outputs.h"

namespace opgate {
namespace {

constexpr std::size_t kMaxShrunk = 10;

// How the row fails on its own. Empty if it does not, or only after other cases.
std::string symptom_of(const CaseRow& row, WorkerPool& pool,
                       const std::function<bool()>& must_stop) {
  if (must_stop()) return "";
  pool.start(0, {row});
  std::vector<WorkerPool::Finished> finished;
  while (finished.empty() && !must_stop()) finished = pool.wait();
  if (finished.empty() || !finished.front().history.empty()) return "";
  return std::ranges::max(finished.front().legs, {}, &LegResult::outcome).symptom;
}

void write_cases(const std::filesystem::path& file, const std::vector<CaseRow>& rows, Api api) {
  std::vector<std::string> columns{"testcase_name", "api_name"};
  for (const std::string_view column : input_columns(api)) {
    if (std::ranges::any_of(rows, [&](const CaseRow& row) { return row.cells.contains(column); }))
      columns.emplace_back(column);
  }
  std::string text = csv_line(columns);
  for (const CaseRow& row : rows) {
    std::vector<std::string> cells;
    cells.reserve(columns.size());
    // The key must stay as it is, or the data would change.
    for (const std::string& column : columns)
      cells.push_back(column == "data_key" ? std::string(row.cell(column))
                                           : inert(std::string(row.cell(column))));
    text += csv_line(cells);
  }
  write_file(file, text);
}

std::string sizes_text(const BoundCase& bound) {
  std::vector<std::string> sizes;
  for (const Axis& axis : bound.spec->axes) {
    if (bound.sizes.contains(axis.name))
      sizes.push_back(fmt::format("{}={}", axis.name, bound.sizes.at(axis.name)));
  }
  return sizes.empty() ? fmt::format("{} bytes", bound.call.bytes())
                       : fmt::format("{}", fmt::join(sizes, " "));
}

}  // namespace

void Shrinker::consider(const CaseResult& result) {
  // Each try at a smaller hang would take the whole time limit.
  const Outcome outcome = result.outcome();
  const std::string& symptom =
      std::ranges::find(result.legs, outcome, &LegResult::outcome)->symptom;
  if (fails_run(outcome) && outcome != Outcome::timeout && !symptom.empty() &&
      failures_.size() < kMaxShrunk &&
      kinds_.insert(result.is_probe ? symptom + result.row->provider.name : result.row->title())
          .second)
    failures_.push_back(result.row);
}

void Shrinker::reduce(WorkerPool& pool, const std::string& target,
                      const std::function<bool()>& must_stop) {
  for (const CaseRow* row : std::exchange(failures_, {})) {
    const auto bound = fitter_.bind(*row);
    const std::string symptom =
        bound && bound->expected_status == 0 ? symptom_of(*row, pool, must_stop) : "";
    if (symptom.empty()) {
      notes_.push_back(fmt::format(
          "not shrunk: {} is no legal call that fails on its own, on generated data", row->name()));
      continue;
    }
    CaseRow& small = shrunk_.emplace_back(shrink(*row, fitter_, [&](const CaseRow& each) {
      return symptom_of(each, pool, must_stop) == symptom;
    }));
    small.cells["data_key"] = std::string(small.data_key());
    small.cells["testcase_name"] = fmt::format(
        "{}{}{}_shrunk", row->name(), row->provider.name.empty() ? "" : "_", row->provider.name);
    if (options_.targets.are_several) {
      small.cells["testcase_name"] += "_on_" + target;
      small.cells["targets"] = target;
    }
    if (const auto result = fitter_.bind(small))
      notes_.push_back(fmt::format("{} shrinks to {}", row->name(), sizes_text(*result)));
  }
  kinds_.clear();
}

std::vector<std::string> Shrinker::finish() {
  if (shrunk_.empty()) return notes_;
  const bool to_device = std::filesystem::is_other(options_.output);
  const std::string stem =
      to_device ? options_.input.stem() : options_.output.parent_path() / options_.output.stem();
  std::filesystem::path file = stem + "_shrunk.csv";
  for (int number = 2; is_same_file(file, options_.input) || !may_replace(file, OutputKind::shrunk);
       ++number)
    file = fmt::format("{}_{}_shrunk.csv", stem, number);
  write_cases(file, shrunk_, options_.cases.api);
  notes_.push_back("shrunk cases, for the same flags: " + file.string());
  return notes_;
}

}  // namespace opgate
