#include "runner/validate.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "engine/probes/coverage.h"
#include "formats/cases/case_cells.h"
#include "formats/cases/csv.h"
#include "formats/files/file.h"
#include "reports/console.h"

namespace opgate {

int report_validation(Selection& selection, const Session& session, const Options& options) {
  std::vector<std::vector<std::string>> records;
  std::size_t invalid = 0;
  std::size_t skipped = 0;
  for (SelectedCase& each : selection.cases) {
    attach_stored_data(each, session, options);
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
    std::string text =
        csv_line(std::vector<std::string>{"testcase_name", "api_name", "status", "fail_reason"});
    for (const auto& record : records) text += csv_line(record);
    write_file(options.output, text);
  }
  fmt::print("{} valid, {} invalid, {} disabled\n", records.size() - invalid, invalid,
             selection.disabled);
  if (skipped > 0)
    fmt::print("{} of the valid ones are not supported, and would be skipped\n", skipped);
  return invalid > 0 ? 1 : 0;
}

namespace {

struct Tallied {
  Features possible, reached;
  int cases = 0;
};

void print_reach(const std::string& name, const Tallied& tally) {
  std::map<std::string, std::vector<std::string>> missed;
  std::size_t count = 0;
  for (const Feature& feature : tally.possible) {
    if (tally.reached.contains(feature)) continue;
    missed[feature.first].push_back(feature.second);
    ++count;
  }
  fmt::print("{}: {} case{} reach{} {} of {} features\n", printable(name), tally.cases,
             tally.cases == 1 ? "" : "s", tally.cases == 1 ? "es" : "",
             tally.possible.size() - count, tally.possible.size());
  for (const auto& [aspect, values] : missed)
    fmt::print("  {}\n", printable(fmt::format("{} is never {}", aspect, fmt::join(values, "; "))));
}

}  // namespace

int report_coverage(const Selection& selection, const Session& session) {
  const Domain& domain = session.domain();
  std::map<std::string, Tallied> tallies;
  std::set<const OpSpec*> explored;
  std::size_t invalid = 0;
  for (const SelectedCase& each : selection.cases) {
    if (each.refusal && fails_run(each.refusal->outcome)) ++invalid;
    if (each.refusal) continue;
    const Case test = each.to_case(session);
    const auto bound = domain.bind(test);
    if (!bound || bound->expected_status != 0) continue;
    const OpSpec& spec = *bound->spec;
    Tallied& tally = tallies[spec.name];
    const Api api = domain.settings().api;
    if (explored.insert(&spec).second)
      tally.possible.merge(reachable_features(
          spec.states_arguments ? Draft(spec, api) : Draft(test, *bound, api), domain));
    tally.reached.merge(features_of(*bound));
    ++tally.cases;
  }
  for (const auto& [name, tally] : tallies) print_reach(name, tally);
  if (invalid > 0) fmt::print("{} invalid, and not counted; --validate says why\n", invalid);
  if (tallies.empty() && invalid == 0)
    throw UsageError("no case is a legal call that is supported");
  return invalid > 0 ? 1 : 0;
}

}  // namespace opgate
