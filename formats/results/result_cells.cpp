#include "formats/results/result_cells.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/errors.h"
#include "formats/cases/case_cells.h"
#include "formats/cases/csv.h"
#include "formats/results/graph_reports.h"
#include "formats/results/timings.h"

namespace opgate {
namespace {

constexpr const char* kAbsent = "----";

// Inf and NaN are quoted, so that Python's ast.literal_eval reads the cell.
std::string python_number(double number) {
  return std::isfinite(number) ? repr(number) : "'" + repr(number) + "'";
}

// A cell is a digit: 0 for no error, and 9 for about as many as in the worst cell.
std::string heat_map_text(const HeatMap& map) {
  const int64_t most = std::max<int64_t>(std::ranges::max(map.counts), 1);
  std::vector<std::string> rows(map.rows.cells);
  for (int64_t i = 0; i < std::ssize(map.counts); ++i)
    rows[i / map.columns.cells] += static_cast<char>('0' + (9 * map.counts[i] + most - 1) / most);
  return fmt::format(
      "{{'axes': ({}, {}), 'nouns': ({}, {}), 'sizes': ({}, {}), 'most': {}, 'rows': ['{}']}}",
      map.rows.axis, map.columns.axis, repr(map.rows.noun), repr(map.columns.noun), map.rows.size,
      map.columns.size, most, fmt::join(rows, "','"));
}

std::string metrics_text(const Comparison& output) {
  const Tolerance& tolerance = output.criteria.tolerance;
  std::string text = fmt::format(
      "{{'name': {}, 'standard': '{}', 'pass': {}, 'rtol': {}, 'atol': {}, 'ptol': {}, 'elements': "
      "{}, 'pass_rate': {}, 'error_count': {}, 'max_abs_error': {}, 'max_rel_error': {}",
      repr(output.label), name_of(output.criteria.standard),
      output.verdict == Verdict::pass ? "True" : "False", repr(tolerance.rtol),
      repr(tolerance.atol), repr(tolerance.miss_fraction), output.judged, repr(output.pass_rate()),
      output.errors, python_number(output.max_absolute_error),
      python_number(output.max_relative_error));
  for (const auto& [name, figure] : output.figures)
    text += fmt::format(", {}: {}", repr(name), python_number(figure));
  if (!output.level.empty()) text += ", 'level': " + repr(output.level);
  if (!output.second_opinion.empty()) text += ", 'second_opinion': " + repr(output.second_opinion);
  if (!output.histogram.empty()) {
    std::vector<std::string> maps(output.heat_maps.size());
    std::ranges::transform(output.heat_maps, maps.begin(), heat_map_text);
    text += fmt::format(", 'histogram': [{}], 'heat_maps': [{}]", fmt::join(output.histogram, ","),
                        fmt::join(maps, ", "));
  }
  if (!output.reason.empty()) text += ", 'reason': " + repr(output.reason);
  if (!output.pattern.empty()) text += ", 'pattern': " + repr(output.pattern);
  if (!output.warning.empty()) text += ", 'warning': " + repr(output.warning);
  if (output.errors > 0 || !output.worst.empty()) {
    std::vector<std::string> worst;
    worst.reserve(output.worst.size());
    for (const Difference& each : output.worst) {
      worst.push_back(
          fmt::format("{{'at': {}, 'actual': {}, 'golden': {}{}}}", tuple_text(each.coordinates),
                      python_number(each.actual), python_number(each.expected),
                      each.allowed.empty() ? "" : ", 'allowed': " + repr(each.allowed)));
    }
    text += fmt::format(", 'worst': [{}], 'diff_indices': [{}]", fmt::join(worst, ", "),
                        fmt::join(output.first_indices, ","));
  }
  return text + "}";
}

std::string metrics_text(const LegResult& leg) {
  std::vector<std::string> entries;
  entries.reserve(leg.outputs.size());
  for (const Comparison& output : leg.outputs)
    entries.push_back(fmt::format("{}: {}", entries.size(), metrics_text(output)));
  return fmt::format("{{{}}}", fmt::join(entries, ", "));
}

std::string precision_text(const Comparison& output) {
  if (output.verdict == Verdict::undecidable) return "UNDECIDABLE";
  const Standard standard = output.criteria.standard;
  if (standard == Standard::stat_rel_err || standard >= Standard::cross_check)
    return output.verdict == Verdict::pass ? "PASS" : "FAIL";
  if (output.verdict == Verdict::pass && (standard == Standard::binary || output.judged == 0))
    return "100%";
  return repr(100 * (standard == Standard::cosine && output.figures.contains("precision")
                         ? output.figures.at("precision")
                         : output.pass_rate())) +
         "%";
}

std::string precision_text(const LegResult& leg, const std::string& leg_name) {
  if (leg.word == "EXECUTE_FAILED") {
    if (leg_name == "aclnn") return "ACLNN_EXECUTE_FAILED: " + leg.reason;
    return leg_name == "eager" ? "FAILURE" : "GRAPH_EXEC_FAILURE";
  }
  if (leg.word.starts_with("MANUAL_DATA_") && !leg.reason.empty())
    return leg.word + ": " + leg.reason;
  if (leg.outputs.empty()) return leg.word;
  std::vector<std::string> items;
  items.reserve(leg.outputs.size());
  for (const Comparison& output : leg.outputs) items.push_back(precision_text(output));
  return inert(fmt::format("{}", fmt::join(items, ",")));
}

std::string median_text(std::vector<double> times) {
  if (times.empty()) return kAbsent;
  std::ranges::sort(times);
  return fmt::format("{:.3f}", (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2);
}

// The whole call is the one thing that is timed, so it is the one entry.
std::string details_text(const LegResult& leg) {
  const std::vector<double>& times = leg.launch_microseconds;
  const double total = std::accumulate(times.begin(), times.end(), 0.0);
  std::string text = fmt::format(
      R"([{{"name": "call", "total": {:.3f}, "avg": {:.3f}, "max": {:.3f}, "min": {:.3f}, "calls": {})",
      total, total / static_cast<double>(times.size()), std::ranges::max(times),
      std::ranges::min(times), times.size());
  for (const auto& [name, count] : leg.evidence) text += fmt::format(R"(, "{}": {})", name, count);
  return text + "}]";
}

void add_aclnn_cells(Cells& cells, const LegResult& leg, const std::string& target) {
  cells["precision"] = precision_text(leg, "aclnn");
  cells["precision_metrics"] = metrics_text(leg);
  cells["soc"] = inert(target);
  cells["api_perf_us"] = median_text(leg.call_microseconds);
  cells["op_perf_us"] = median_text(leg.launch_microseconds);
  cells["perf_status"] = leg.launch_microseconds.empty() ? "UNKNOWN" : "PASS";
  cells["npu_memory"] = repr(static_cast<double>(leg.workspace_bytes) / 1e6);
}

void add_e2e_cells(Cells& cells, const CaseResult& result, const RunFacts& run) {
  for (const std::string leg : {"eager", "graph_cst", "graph_dyn", "graph_aclgraph"})
    cells[leg + "_device_perf_us"] = cells[leg + "_cpu_perf_us"] = kAbsent;
  std::vector<std::string> metrics;
  for (std::size_t i = 0; i < run.legs.size(); ++i) {
    const LegResult& leg = result.legs[i];
    const std::string& name = run.legs[i];
    cells[name + "_precision"] = precision_text(leg, name);
    cells[name + "_device_perf_us"] = median_text(leg.launch_microseconds);
    cells[name + "_cpu_perf_us"] = median_text(leg.call_microseconds);
    if (!leg.launch_microseconds.empty()) {
      cells[name + "_kernel_count"] = "1";
      cells[name + "_kernel_details"] = details_text(leg);
    }
    metrics.push_back(fmt::format("'{}': {}", name, metrics_text(leg)));
  }
  cells["precision_metrics"] = fmt::format("{{{}}}", fmt::join(metrics, ", "));
}

void add_check_cells(Cells& cells, const CaseResult& result) {
  std::set<std::string> unchecked;
  Determinism determinism = Determinism::unchecked;
  for (const LegResult& leg : result.legs) {
    unchecked.insert(leg.unchecked.begin(), leg.unchecked.end());
    determinism = std::max(determinism, leg.determinism);
  }
  if (determinism != Determinism::unchecked)
    cells["deterministic_status"] = determinism == Determinism::held ? "PASS" : "FAIL";
  cells["unchecked"] = fmt::format("{}", fmt::join(unchecked, "; "));
  cells["warning"] = fmt::format("{}", fmt::join(result.warnings(), "; "));
}

}  // namespace

std::vector<std::string> result_columns(Api api) {
  std::vector<std::string> columns{"testcase_name", "api_name"};
  const auto add = [&](std::initializer_list<const char*> names, const std::string& prefix = "") {
    for (const char* name : names) columns.push_back(prefix + name);
  };
  if (api == Api::aclnn) {
    add({"precision", "precision_status", "precision_metrics", "batch_consistency_id",
         "deterministic_status", "soc", "api_perf_us", "op_perf_us", "perf_status"});
  } else {
    add({"precision_status"});
    for (const char* leg : {"eager", "graph_cst", "graph_dyn", "graph_aclgraph"}) {
      add({"_precision", "_device_perf_us", "_cpu_perf_us", "_kernel_count", "_kernel_details"},
          leg);
    }
    add({"precision_metrics", "batch_consistency_id", "deterministic_status"});
  }
  add({"xpu_metrics", "npu_memory", "golden_device_perf_us", "golden_kernel_count",
       "golden_kernel_details", "golden_source"});
  add({"target", "implementation", "outcome", "reason", "seed", "rerun", "warning", "unchecked",
       "fingerprint", "case_perf_us", "shard", "provider", "bench", "graph"});
  columns.insert(columns.end(), input_columns(api).begin(), input_columns(api).end());
  return columns;
}

Cells result_cells(const CaseRow& row, const CaseResult& result, const RunFacts& run) {
  Cells cells = input_cells(row, run.api);
  if (run.api == Api::aclnn) {
    add_aclnn_cells(cells, result.legs.front(), result.target);
  } else {
    add_e2e_cells(cells, result, run);
  }
  std::vector<std::string> implementations;
  double seconds = 0;
  for (const LegResult& leg : result.legs) {
    seconds += leg.times.fill + leg.times.run + leg.times.judge;
    if (!leg.implementation.empty()) implementations.push_back(leg.implementation);
    if (leg.outputs.empty()) continue;
    cells.emplace("golden_device_perf_us", fmt::format("{:.3f}", leg.times.judge * 1e6));
    cells.emplace("golden_source", inert(leg.golden_source));
  }
  const Outcome outcome = result.outcome();
  cells["precision_status"] = outcome == Outcome::pass ? "PASS" : "SKIP";
  if (fails_run(outcome)) cells["precision_status"] = "FAIL";
  add_check_cells(cells, result);
  cells["target"] = inert(result.target);
  cells["implementation"] = inert(fmt::format("{}", fmt::join(implementations, "; ")));
  cells["outcome"] = name_of(outcome);
  cells["reason"] = inert(result.reason(run));
  cells["seed"] = std::to_string(result.stored_seed.value_or(run.seed));
  cells["case_perf_us"] = fmt::format("{:.3f}", seconds * 1e6);
  cells["shard"] = result.shard;
  cells["provider"] = inert(result.provider.name);
  cells["bench"] = timings_cell(result, run);
  cells["graph"] = graph_cell(result, run);
  cells["rerun"] = result.rerun;
  cells["fingerprint"] = run.fingerprint;
  return cells;
}

// The per-tensor cells are expanded where the row can be read.
Cells input_cells(const CaseRow& row, Api api) {
  Cells cells;
  try {
    for (const auto& [column, value] : tensor_facts(parse_case(row, api)))
      cells[column] = repr(value);
  } catch (const InvalidCase&) {
    cells.clear();
  }
  for (const auto& [column, text] : row.cells) cells.emplace(column, inert(text));
  return cells;
}

LegResult result_in(const Cells& cells) {
  LegResult result{.outcome = find_outcome(cells.at("outcome")).value_or(Outcome::error),
                   .reason = without_inert_mark(cells.at("reason")),
                   .implementation = without_inert_mark(cells.at("implementation"))};
  for (const auto& [column, text] : cells) {
    if (column.ends_with("precision") && (text == kSuppressed || text == kPrepared))
      result.word = text;
  }
  return result;
}

}  // namespace opgate
