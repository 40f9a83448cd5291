#include "harness/reports/result_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/errors.h"
#include "harness/cases/case.h"
#include "harness/cases/csv.h"

namespace opgate {
namespace {

using Cells = std::map<std::string, std::string, std::less<>>;

constexpr const char* kAbsent = "----";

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
  add({"target", "implementation", "outcome", "reason", "seed", "rerun"});
  columns.insert(columns.end(), input_columns(api).begin(), input_columns(api).end());
  return columns;
}

// Inf and NaN are quoted, so that Python's ast.literal_eval reads the cell.
std::string python_number(double number) {
  return std::isfinite(number) ? repr(number) : "'" + repr(number) + "'";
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
  if (!output.reason.empty()) text += ", 'reason': " + repr(output.reason);
  if (!output.warning.empty()) text += ", 'warning': " + repr(output.warning);
  if (output.errors > 0) {
    std::vector<std::string> worst;
    worst.reserve(output.worst.size());
    for (const Difference& each : output.worst) {
      worst.push_back(fmt::format("{{'at': {}, 'actual': {}, 'golden': {}}}",
                                  tuple_text(each.coordinates), python_number(each.actual),
                                  python_number(each.expected)));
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

std::string precision_text(const LegResult& leg, const std::string& leg_name) {
  if (leg.word == "EXECUTE_FAILED") {
    if (leg_name == "aclnn") return "ACLNN_EXECUTE_FAILED: " + leg.reason;
    return leg_name == "eager" ? "FAILURE" : "GRAPH_EXEC_FAILURE";
  }
  if (leg.outputs.empty()) return leg.word;
  std::vector<std::string> items;
  items.reserve(leg.outputs.size());
  for (const Comparison& output : leg.outputs)
    items.push_back(output.verdict == Verdict::undecidable ? "UNDECIDABLE"
                                                           : repr(100 * output.pass_rate()) + "%");
  return fmt::format("{}", fmt::join(items, ","));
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

void add_aclnn_cells(Cells& cells, const LegResult& leg, const RunFacts& run) {
  cells["precision"] = precision_text(leg, "aclnn");
  cells["precision_metrics"] = metrics_text(leg);
  cells["soc"] = run.target;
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

// The row's own cells, with the per-tensor ones expanded where the row can be read.
Cells input_cells(const CaseRow& row, Api api) {
  Cells cells;
  try {
    cells = expanded_cells(parse_case(row, api));
  } catch (const InvalidCase&) {
    cells.clear();
  }
  for (const auto& [column, text] : row.cells) cells.emplace(column, inert(text));
  return cells;
}

Cells result_cells(const CaseResult& result, const RunFacts& run) {
  Cells cells = input_cells(*result.row, run.api);
  if (run.api == Api::aclnn) {
    add_aclnn_cells(cells, result.legs.front(), run);
  } else {
    add_e2e_cells(cells, result, run);
  }
  std::vector<std::string> implementations;
  for (const LegResult& leg : result.legs) {
    if (!leg.implementation.empty()) implementations.push_back(leg.implementation);
    if (leg.outputs.empty()) continue;
    cells.emplace("golden_device_perf_us", fmt::format("{:.3f}", leg.times.judge * 1e6));
    cells.emplace("golden_source", "builtin");
  }
  const Outcome outcome = result.outcome();
  cells["precision_status"] = outcome == Outcome::pass ? "PASS" : "SKIP";
  if (fails_run(outcome)) cells["precision_status"] = "FAIL";
  cells["target"] = run.target;
  cells["implementation"] = inert(fmt::format("{}", fmt::join(implementations, "; ")));
  cells["outcome"] = name_of(outcome);
  cells["reason"] = inert(result.reason(run));
  cells["seed"] = std::to_string(run.seed);
  cells["rerun"] = result.rerun;
  return cells;
}

}  // namespace

CsvFile::CsvFile(std::filesystem::path file, std::span<const std::string> header)
    : file_(std::move(file)), stream_(std::fopen(file_.c_str(), "wbe"), std::fclose) {
  write(header);
}

void CsvFile::write(std::span<const std::string> cells) {
  const std::string line = csv_line(cells);
  if (!stream_ || std::fwrite(line.data(), 1, line.size(), stream_.get()) != line.size() ||
      std::fflush(stream_.get()) != 0) {
    throw UsageError("{}: cannot write the results: {}", file_.string(), std::strerror(errno));
  }
}

ResultFile::ResultFile(const std::filesystem::path& file, RunFacts run,
                       std::vector<int> row_indexes)
    : run_(std::move(run)),
      columns_(result_columns(run_.api)),
      file_(file, columns_),
      order_(std::move(row_indexes)) {
  std::ranges::sort(order_);
}

void ResultFile::add(const CaseResult& result) {
  Cells cells = result_cells(result, run_);
  std::vector<std::string>& record = waiting_[result.row->index];
  for (const std::string& column : columns_) record.push_back(std::move(cells[column]));
  while (!waiting_.empty() && waiting_.begin()->first == order_.at(written_)) {
    file_.write(waiting_.extract(waiting_.begin()).mapped());
    ++written_;
  }
}

void ResultFile::finish() {
  for (const auto& entry : std::exchange(waiting_, {})) file_.write(entry.second);
}

}  // namespace opgate
