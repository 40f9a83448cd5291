#include "harness/cases/case_file.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <set>
#include <utility>

#include "core/errors.h"
#include "harness/cases/csv.h"
#include "harness/cases/literal.h"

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
                                                                "expected_status",
                                                                "procedure",
                                                                "data_key"});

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
                                                                "expected_status",
                                                                "procedure",
                                                                "data_key"});

// These choose hardware or extra checks. A case means the same without them.
constexpr auto kNotActedOn = std::to_array<std::string_view>(
    {"my_rank", "device_ids", "batch_axis", "batch_slice_info", "batch_seed", "soc_series",
     "priority", "dump_file_prefix", "manual_xpu_binaries"});

// Rows of title that may stand above the header.
constexpr std::size_t kMaxTitleRows = 20;

std::string column_name(std::string header) {
  for (char& letter : header) {
    letter = letter == ' ' || letter == '-'
                 ? '_'
                 : static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return header;
}

// Sorting a file can move its header below some cases, which must not pass for a title.
void refuse_if_case(const CsvRecord& title, const CsvRecord& header, const std::string& file) {
  for (std::size_t i = 0; i < std::min(title.cells.size(), header.cells.size()); ++i) {
    if (header.cells[i] == "tensor_view_shapes" && title.cells[i].find_first_of("([") == 0)
      throw UsageError(
          "{}:{}: this case stands above the header, which is on line {}; move the header to the "
          "top",
          file, title.line, header.line);
  }
}

// The header is the first record that names api_name, under whichever delimiter shows it.
std::pair<CsvReader, CsvRecord> find_header(std::string_view text, const std::string& file) {
  for (const char delimiter : {',', ';', '\t', '|'}) {
    CsvReader reader(text, delimiter);
    std::vector<CsvRecord> titles;
    while (titles.size() <= kMaxTitleRows) {
      auto record = reader.next();
      if (!record) break;
      std::ranges::transform(record->cells, record->cells.begin(), column_name);
      if (std::ranges::count(record->cells, "api_name") > 0) {
        for (const CsvRecord& title : titles) refuse_if_case(title, *record, file);
        return {reader, std::move(*record)};
      }
      titles.push_back(std::move(*record));
    }
  }
  throw UsageError("{}: no header row has the column api_name, which is required", file);
}

class RowMaker {
 public:
  RowMaker(const CsvRecord& header, Api api, const std::string& file)
      : columns_(header.cells), used_(columns_.size()) {
    std::set<std::string_view> seen;
    for (const std::string& column : columns_) {
      const bool known = column == "testcase_name" || column == "api_name" ||
                         std::ranges::count(input_columns(api), column) > 0;
      known_.push_back(known);
      if (known && !seen.insert(column).second)
        throw UsageError("{}:{}: the column {} appears twice", file, header.line, column);
    }
    has_names_ = seen.contains("testcase_name");
  }

  CaseRow make(CsvRecord record, int index) {
    CaseRow row{.index = index, .line = record.line};
    for (std::size_t i = 0; i < record.cells.size(); ++i) {
      if (record.cells[i].empty()) continue;
      if (i >= columns_.size()) {
        row.defect = fmt::format(
            "the row has {} cells, but the header has {}; a cell with a comma needs double quotes",
            record.cells.size(), columns_.size());
        break;
      }
      used_[i] = used_[i] || record.cells[i] != "None";
      if (known_[i]) row.cells[columns_[i]] = std::move(record.cells[i]);
    }
    if (record.bad_quoting) row.defect = "a double quote is missing or misplaced";
    if (!has_names_) row.cells["testcase_name"] = fmt::format("auto_testcase_name_{}", index + 1);
    if (row.name().empty() && row.defect.empty()) row.defect = "testcase_name is empty";
    return row;
  }

  std::vector<std::string> warnings(const std::string& file) const {
    std::vector<std::string> lines;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (!used_[i]) continue;
      if (!known_[i]) {
        lines.push_back(
            fmt::format("{}: column {}, '{}', is unknown to this runner and was ignored", file,
                        i + 1, excerpt(columns_[i])));
      } else if (std::ranges::count(kNotActedOn, columns_[i]) > 0) {
        lines.push_back(fmt::format("{}: the column {} is not acted on", file, columns_[i]));
      }
    }
    return lines;
  }

 private:
  std::vector<std::string> columns_;
  std::vector<bool> used_;
  std::vector<bool> known_;
  bool has_names_ = false;
};

}  // namespace

std::string_view CaseRow::cell(std::string_view column) const {
  const auto found = cells.find(column);
  return found != cells.end() ? std::string_view(found->second) : std::string_view();
}

std::span<const std::string_view> input_columns(Api api) {
  if (api == Api::aclnn) return kAclnnColumns;
  return kTorchColumns;
}

CaseFile read_case_file(const std::filesystem::path& file, Api api) {
  const std::string text = read_text_file(file);
  auto [reader, header] = find_header(text, file.string());
  RowMaker maker(header, api, file.string());
  CaseFile result;
  while (auto record = reader.next()) {
    if (std::ranges::all_of(record->cells, &std::string::empty)) continue;
    result.rows.push_back(maker.make(std::move(*record), static_cast<int>(result.rows.size())));
  }
  result.warnings = maker.warnings(file.string());
  return result;
}

}  // namespace opgate
