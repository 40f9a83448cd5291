#include "harness/reports/result_file.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <numeric>
#include <utility>

#include "core/errors.h"
#include "harness/cases/case.h"
#include "harness/cases/csv.h"

namespace opgate {
namespace {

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
  add({"target", "implementation", "outcome", "reason", "seed", "rerun", "warning", "unchecked",
       "fingerprint"});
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
  if (!output.pattern.empty()) text += ", 'pattern': " + repr(output.pattern);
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
  cells["soc"] = inert(run.target);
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
  add_check_cells(cells, result);
  cells["target"] = inert(run.target);
  cells["implementation"] = inert(fmt::format("{}", fmt::join(implementations, "; ")));
  cells["outcome"] = name_of(outcome);
  cells["reason"] = inert(result.reason(run));
  cells["seed"] = std::to_string(run.seed);
  cells["rerun"] = result.rerun;
  cells["fingerprint"] = run.fingerprint;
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

// The per-tensor cells are expanded where the row can be read.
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

std::vector<Cells> read_result_file(const std::filesystem::path& file, Api api) {
  std::ifstream stream(file, std::ios::binary);
  std::string text(std::istreambuf_iterator<char>(stream), {});
  // A run that was killed may have written half a record.
  text.resize(text.rfind('\n') + 1);
  CsvReader reader(text, ',');
  const std::vector<std::string> columns = result_columns(api);
  const auto header = reader.next();
  if (header && header->cells != columns)
    throw UsageError(
        "{}: this is not a result file of this runner, so --resume cannot go on from it",
        file.string());
  std::vector<Cells> records;
  while (const auto record = reader.next()) {
    if (record->bad_quoting || record->cells.size() != columns.size()) continue;
    Cells& cells = records.emplace_back();
    for (std::size_t i = 0; i < columns.size(); ++i) cells[columns[i]] = record->cells[i];
  }
  return records;
}

ResultFile::ResultFile(std::filesystem::path file, RunFacts run,
                       const std::map<std::size_t, Cells>& kept)
    : path_(std::move(file)), run_(std::move(run)), columns_(result_columns(run_.api)) {
  for (const auto& [position, cells] : kept) store(position, cells);
  if (kept.empty()) {
    file_ = std::make_unique<CsvFile>(path_, columns_);
  } else {
    rewrite();
  }
}

std::vector<std::string>& ResultFile::store(std::size_t position, Cells cells) {
  in_order_ = in_order_ && (records_.empty() || records_.rbegin()->first < position);
  std::vector<std::string>& record = records_[position];
  for (const std::string& column : columns_) record.push_back(std::move(cells[column]));
  return record;
}

void ResultFile::add(std::size_t position, const CaseResult& result) {
  file_->write(store(position, result_cells(result, run_)));
}

void ResultFile::finish() {
  if (!in_order_ && std::filesystem::is_regular_file(path_)) rewrite();
}

// The new file takes the old one's place only when it is whole.
void ResultFile::rewrite() {
  const std::filesystem::path target = std::filesystem::canonical(path_);
  const std::filesystem::path draft = fmt::format("{}.{}.tmp", target.string(), getpid());
  auto file = std::make_unique<CsvFile>(draft, columns_);
  for (const auto& entry : records_) file->write(entry.second);
  std::filesystem::rename(draft, target);
  file_ = std::move(file);
  in_order_ = true;
}

}  // namespace opgate
