#include "formats/cases/case_file.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/errors.h"
#include "core/text.h"
#include "formats/cases/table.h"
#include "formats/files/file.h"

namespace opgate {
namespace {

constexpr auto kAclnnColumns = std::to_array<std::string_view>({"my_rank",
                                                                "tensor_view_shapes",
                                                                "tensor_formats",
                                                                "tensor_dtypes",
                                                                "tensor_storage_shapes",
                                                                "tensor_view_offsets",
                                                                "tensor_view_strides",
                                                                "output_tensor_indexes",
                                                                "output_inplace_indexes",
                                                                "attributes",
                                                                "attributes1",
                                                                "attributes2",
                                                                "attributes3",
                                                                "attributes4",
                                                                "attributes5",
                                                                "attributes6",
                                                                "attributes7",
                                                                "attributes8",
                                                                "attributes9",
                                                                "scalar_dtypes",
                                                                "input_data_ranges",
                                                                "precision_tolerances",
                                                                "absolute_precision",
                                                                "scalar_data_ranges",
                                                                "is_enabled",
                                                                "device_ids",
                                                                "batch_axis",
                                                                "batch_slice_info",
                                                                "batch_seed",
                                                                "remark",
                                                                "soc_series",
                                                                "priority",
                                                                "dump_file_prefix",
                                                                "manual_tensor_binaries",
                                                                "manual_golden_binaries",
                                                                "manual_xpu_binaries",
                                                                "compute_dtype",
                                                                "accumulate",
                                                                "expected_status",
                                                                "procedure",
                                                                "data_key",
                                                                "targets",
                                                                "exclude_targets",
                                                                "known_failing_targets",
                                                                "markers",
                                                                "golden_api"});

constexpr auto kTorchColumns = std::to_array<std::string_view>({"tensor_view_shapes",
                                                                "tensor_dtypes",
                                                                "tensor_formats",
                                                                "tensor_storage_shapes",
                                                                "tensor_view_offsets",
                                                                "tensor_view_strides",
                                                                "output_tensor_indexes",
                                                                "inplace_input_indexes",
                                                                "attributes",
                                                                "attributes1",
                                                                "attributes2",
                                                                "attributes3",
                                                                "attributes4",
                                                                "attributes5",
                                                                "attributes6",
                                                                "attributes7",
                                                                "attributes8",
                                                                "attributes9",
                                                                "golden_api",
                                                                "input_data_ranges",
                                                                "precision_tolerances",
                                                                "absolute_precision",
                                                                "is_enabled",
                                                                "device_ids",
                                                                "batch_axis",
                                                                "batch_slice_info",
                                                                "batch_seed",
                                                                "remark",
                                                                "soc_series",
                                                                "priority",
                                                                "manual_xpu_binaries",
                                                                "compute_dtype",
                                                                "accumulate",
                                                                "expected_status",
                                                                "procedure",
                                                                "data_key",
                                                                "targets",
                                                                "exclude_targets",
                                                                "known_failing_targets",
                                                                "markers"});

// A case means the same without these. Each comes with why it is not acted on.
constexpr auto kNotActedOn = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"device_ids", "--devices chooses the devices"},
     {"batch_axis", "slices are not compared across cases"},
     {"batch_slice_info", "slices are not compared across cases"},
     {"batch_seed", "slices are not compared across cases"},
     {"manual_xpu_binaries", "cross_check takes a plugin's third_party"}});

std::vector<std::string_view> all_columns(Api api) {
  std::vector<std::string_view> columns{"testcase_name", "api_name"};
  columns.insert(columns.end(), input_columns(api).begin(), input_columns(api).end());
  return columns;
}

// Empty if the header is none of them, however it is written.
std::string_view column_named(std::string_view header,
                              const std::vector<std::string_view>& columns) {
  const auto found = std::ranges::find(columns, letters_of(header), letters_of);
  return found != columns.end() ? *found : std::string_view();
}

class RowReader {
 public:
  RowReader(const Table& table, Api api) : table_(table), api_(api), known_(all_columns(api)) {
    for (const std::string& header : table.header.cells) {
      const std::string_view column = column_named(header, known_);
      if (!column.empty() && has(column))
        throw UsageError("{}:{}: the column {} appears twice", table.place, table.header.line,
                         column);
      columns_.push_back(column);
    }
    used_.resize(columns_.size());
    has_names_ = has("testcase_name");
    is_of_results_ = std::ranges::count(table.header.cells, "outcome") > 0;
  }

  CaseRow read(CsvRecord record, int index) {
    CaseRow row{.index = index, .line = record.line, .file = table_.place};
    for (std::size_t i = 0; i < std::min(record.cells.size(), columns_.size()); ++i) {
      if (record.cells[i].empty()) continue;
      if (is_of_results_) record.cells[i] = without_inert_mark(record.cells[i]);
      used_[i] = used_[i] || record.cells[i] != "None";
      if (columns_[i].empty()) {
        row.unknown_cells.emplace(table_.header.cells[i], std::move(record.cells[i]));
      } else {
        row.cells.emplace(columns_[i], std::move(record.cells[i]));
      }
    }
    if (record.cells.size() > columns_.size())
      row.defect = fmt::format(
          "the row has {} cells, but the header has {}; a cell with a comma needs straight double "
          "quotes",
          record.cells.size(), columns_.size());
    if (record.bad_quoting) row.defect = "a double quote is missing or misplaced";
    if (!has_names_) row.cells["testcase_name"] = fmt::format("auto_testcase_name_{}", index + 1);
    if (row.name().empty() && row.defect.empty()) row.defect = "testcase_name is empty";
    return row;
  }

  void remark_on_columns(CaseFile& file) const {
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (columns_[i].empty()) remark_on_unknown(i, file);
      for (const auto& [column, why] : kNotActedOn) {
        if (used_[i] && column == columns_[i])
          file.warnings.push_back(
              fmt::format("{}: the column {} is not acted on: {}", table_.place, column, why));
      }
    }
  }

 private:
  bool has(std::string_view column) const { return std::ranges::count(columns_, column) > 0; }

  // Without a column that was only misspelt, the cases would test something else.
  void remark_on_unknown(std::size_t i, CaseFile& file) const {
    if (!used_[i]) return;
    const std::string& header = table_.header.cells[i];
    const std::string what = fmt::format("{}:{}: column {}, '{}',", table_.place,
                                         table_.header.line, i + 1, excerpt(header));
    if (!column_named(header, all_columns(api_ == Api::aclnn ? Api::torch : Api::aclnn)).empty()) {
      file.warnings.push_back(what + " belongs to the other runner and was ignored");
    } else if (const std::string_view meant = nearest_word(header, known_);
               meant.empty() || meant == "remark" || (is_of_results_ && header == "target")) {
      file.unknown_columns.emplace_back(
          header, what + " is unknown and was ignored" + did_you_mean(header, known_));
    } else {
      throw UsageError("{} is unknown{}", what, did_you_mean(header, known_));
    }
  }

  const Table& table_;
  Api api_;
  std::vector<std::string_view> known_;
  std::vector<std::string_view> columns_;  // empty for an unknown one
  std::vector<bool> used_;
  bool has_names_ = false;
  // A result file may be read as cases. Its `target` is no misspelling, and its text is made inert.
  bool is_of_results_ = false;
};

}  // namespace

std::string CaseRow::place() const { return fmt::format("{}:{}", file, line); }

std::string_view CaseRow::cell(std::string_view column) const {
  const auto found = cells.find(column);
  return found != cells.end() ? std::string_view(found->second) : std::string_view();
}

std::span<const std::string_view> input_columns(Api api) {
  if (api == Api::aclnn) return kAclnnColumns;
  return kTorchColumns;
}

CaseFile parse_case_file(std::string_view bytes, const std::string& file, Api api,
                         const std::optional<std::string>& sheet) {
  CaseFile result;
  for (Table& table : read_tables(bytes, file, sheet, result.warnings)) {
    RowReader reader(table, api);
    for (CsvRecord& record : table.records)
      result.rows.push_back(reader.read(std::move(record), static_cast<int>(result.rows.size())));
    reader.remark_on_columns(result);
  }
  return result;
}

CaseFile read_case_file(const std::filesystem::path& file, Api api,
                        const std::optional<std::string>& sheet) {
  return parse_case_file(read_file(file), file.string(), api, sheet);
}

std::string case_file_text(const std::vector<CaseRow>& rows, Api api) {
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
  return text;
}

std::string case_file_text(const std::vector<GivenRow>& rows) {
  std::vector<std::string> columns;
  std::vector<std::vector<std::string>> table;
  for (const GivenRow& row : rows) {
    std::vector<std::string>& cells = table.emplace_back();
    for (const auto& [column, value] : row) {
      const std::size_t place = std::ranges::find(columns, column) - columns.begin();
      if (place == columns.size()) columns.push_back(column);
      cells.resize(columns.size());
      cells[place] = value.string() != nullptr ? *value.string() : repr(value);
    }
  }
  std::string text = csv_line(columns);
  for (std::vector<std::string>& cells : table) {
    cells.resize(columns.size());
    text += csv_line(cells);
  }
  return text;
}

}  // namespace opgate
