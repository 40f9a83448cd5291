#include "harness/runner/validate.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/cases/csv.h"
#include "harness/reports/console.h"
#include "harness/reports/result_file.h"

namespace opgate {

int report_validation(Selection& selection, const Fitter& fitter, const Options& options) {
  std::vector<std::vector<std::string>> records;
  std::size_t invalid = 0;
  std::size_t skipped = 0;
  for (SelectedCase& each : selection.cases) {
    attach_stored_data(each, fitter, options);
    const std::string name(each.row->name());
    const bool is_invalid = each.refusal && fails_run(each.refusal->outcome);
    const std::string reason =
        each.refusal ? fmt::format("{}: {}", each.refusal->word, each.refusal->reason) : "";
    records.push_back({inert(name), inert(std::string(each.row->api_name())),
                       is_invalid ? "INVALID" : "VALID", reason});
    skipped += each.refusal && !is_invalid ? 1 : 0;
    if (!is_invalid) continue;
    ++invalid;
    fmt::print("INVALID {}: {}\n", printable(name), printable(each.refusal->reason));
  }
  if (options.output_given) {
    std::ranges::sort(records);
    CsvFile file(options.output,
                 std::vector<std::string>{"testcase_name", "api_name", "status", "fail_reason"});
    for (const auto& record : records) file.write(record);
  }
  fmt::print("{} valid, {} invalid, {} disabled\n", records.size() - invalid, invalid,
             selection.disabled);
  if (skipped > 0)
    fmt::print("{} of the valid ones are not supported, and would be skipped\n", skipped);
  return invalid > 0 ? 1 : 0;
}

}  // namespace opgate
