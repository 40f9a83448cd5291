#include "harness/runner/shrinking.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "harness/cases/csv.h"
#include "harness/probes/shrink.h"
#include "harness/reports/result_file.h"

namespace opgate {
namespace {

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
  CsvFile csv(file, columns);
  for (const CaseRow& row : rows) {
    std::vector<std::string> cells;
    cells.reserve(columns.size());
    // The key must stay as it is, or the data would change.
    for (const std::string& column : columns)
      cells.push_back(column == "data_key" ? std::string(row.cell(column))
                                           : inert(std::string(row.cell(column))));
    csv.write(cells);
  }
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

std::vector<std::string> shrink_failures(const std::vector<const CaseRow*>& failures,
                                         WorkerPool& pool, const Fitter& fitter,
                                         const Options& options,
                                         const std::function<bool()>& must_stop) {
  std::vector<std::string> notes;
  std::vector<CaseRow> shrunk;
  for (const CaseRow* row : failures) {
    const auto bound = fitter.bind(*row);
    const std::string symptom =
        bound && bound->expected_status == 0 ? symptom_of(*row, pool, must_stop) : "";
    if (symptom.empty()) {
      notes.push_back(fmt::format(
          "not shrunk: {} is no legal call that fails on its own, on generated data", row->name()));
      continue;
    }
    CaseRow& small = shrunk.emplace_back(shrink(*row, fitter, [&](const CaseRow& each) {
      return symptom_of(each, pool, must_stop) == symptom;
    }));
    small.cells["data_key"] = std::string(small.data_key());
    small.cells["testcase_name"] = fmt::format(
        "{}{}{}_shrunk", row->name(), row->provider.name.empty() ? "" : "_", row->provider.name);
    if (const auto result = fitter.bind(small))
      notes.push_back(fmt::format("{} shrinks to {}", row->name(), sizes_text(*result)));
  }
  if (shrunk.empty()) return notes;
  const bool to_device = std::filesystem::is_other(options.output);
  const std::filesystem::path file =
      (to_device ? options.input.stem() : options.output.parent_path() / options.output.stem())
          .string() +
      "_shrunk.csv";
  std::error_code ignored;
  if (std::filesystem::equivalent(file, options.input, ignored)) {
    notes.push_back(fmt::format(
        "the shrunk cases are not written, since {} is the case file; choose another -o",
        file.string()));
    return notes;
  }
  write_cases(file, shrunk, options.cases.api);
  notes.push_back("shrunk cases, for the same flags: " + file.string());
  return notes;
}

}  // namespace opgate
