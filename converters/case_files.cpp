#include "converters/case_files.h"

#include <algorithm>
#include <array>
#include <list>
#include <set>

#include "core/errors.h"
#include "core/text.h"
#include "formats/cases/csv.h"
#include "formats/files/file.h"
#include "formats/files/outputs.h"

namespace opgate::converters {
namespace {

// Any others follow these, by name.
constexpr auto kLeadingColumns = std::to_array<std::string_view>(
    {"testcase_name", "api_name", "tensor_view_shapes", "tensor_dtypes", "attributes",
     "output_tensor_indexes", "output_inplace_indexes", "inplace_input_indexes",
     "input_data_ranges", "tensor_storage_shapes", "tensor_view_offsets", "tensor_view_strides"});

std::vector<std::string> columns_of(const std::vector<CaseRow>& rows) {
  std::set<std::string> used{"tensor_view_shapes", "tensor_dtypes"};
  for (const CaseRow& row : rows) {
    for (const auto& [column, cell] : row.cells) used.insert(column);
  }
  std::vector<std::string> columns(used.begin(), used.end());
  std::ranges::stable_sort(columns, {}, [](const std::string& column) {
    return std::ranges::find(kLeadingColumns, column);
  });
  return columns;
}

std::string text_of(const std::vector<CaseRow>& rows) {
  const std::vector<std::string> columns = columns_of(rows);
  std::string text = csv_line(columns);
  for (const CaseRow& row : rows) {
    std::vector<std::string> cells;
    cells.reserve(columns.size());
    for (const std::string& column : columns) {
      const bool is_enabled = column == "is_enabled" && row.cell(column).empty();
      cells.emplace_back(is_enabled ? "True" : row.cell(column));
    }
    text += csv_line(cells);
  }
  return text;
}

// A converted file has no mark, but it is in this form and of one operator.
bool looks_converted(const CaseFileText& file, const Registry& registry) try {
  const std::string found = read_text_file(file.path);
  const std::vector<CaseRow> rows = parse_case_file(found, file.path, file.api).rows;
  const auto is_converted = [&](const CaseRow& row) {
    return find_operator(registry, file.api, row.api_name()) != nullptr &&
           (row.cell("tensor_dtypes").starts_with('(') || row.cell("tensor_view_shapes").empty());
  };
  const auto header_of = [](std::string_view text) {
    return text.substr(0, text.find_first_of("\r\n"));
  };
  // A column that it writes may be empty in every row.
  std::vector<CaseRow> with_header = rows;
  for (const std::string& column : CsvReader(found, ',').next().value_or(CsvRecord()).cells) {
    if (std::ranges::count(input_columns(file.api), column) > 0)
      with_header.push_back({.cells = {{column, ""}}});
  }
  return std::ranges::all_of(rows, is_converted) &&
         header_of(found) == header_of(csv_line(columns_of(with_header)));
} catch (const UsageError&) {
  return false;
}

std::string file_name(Api api, const Options& options) {
  const bool aclnn = api == Api::aclnn;
  if (options.output_stem.empty())
    return fmt::format("{}{}_rdv.csv", aclnn ? "aclnn_" : "", options.spec->name);
  return fmt::format("{}_{}.csv", options.output_stem, aclnn ? "aclnn" : "e2e");
}

}  // namespace

std::vector<CaseFileText> case_file_texts(const RowsByPath& rows, const Options& options) {
  std::vector<CaseFileText> files;
  for (const auto& [api, each] : rows) {
    files.push_back({options.output_folder / file_name(api, options), text_of(each), api});
    if (files.back().text.size() > kMaxFileBytes) {
      throw UsageError("{}: the file would be over {} MiB, which is the limit",
                       files.back().path.string(), kMaxFileBytes >> 20);
    }
  }
  return files;
}

void write_all(const std::vector<CaseFileText>& files, const OpSpec& spec) {
  std::list<NewFile> drafts;
  std::vector<std::filesystem::path> replaced;
  for (const CaseFileText& file : files) {
    const bool is_taken = std::filesystem::is_regular_file(file.path) &&
                          !std::filesystem::is_empty(file.path) &&
                          read_file(file.path) != file.text;
    if (is_taken && !looks_converted(file, {spec}))
      throw UsageError(
          "{}: this is no file that was converted for this operator, so it is not replaced; choose "
          "another folder or --name, or remove it",
          file.path.string());
    if (is_taken) replaced.push_back(file.path);
    make_folder(file.path.parent_path());
    drafts.emplace_back(file.path).write(0, file.text);
  }
  // Someone may have edited it since.
  for (const std::filesystem::path& file : replaced) write_file(previous_of(file), read_file(file));
  for (NewFile& draft : drafts) draft.commit();
}

std::optional<std::string> why_stale(const CaseFileText& file) {
  const std::string name = file.path.string();
  if (!std::filesystem::exists(file.path)) return name + ": the file is missing";
  const std::string found_text = read_text_file(file.path);
  CsvReader found_records(found_text, ',');
  CsvReader wanted_records(file.text, ',');
  std::vector<std::string> columns;
  while (const auto wanted = wanted_records.next()) {
    const auto found = found_records.next();
    if (!found) return fmt::format("{}: it lacks '{}'", name, wanted->cells.front());
    if (columns.empty()) columns = wanted->cells;
    const auto [ours, theirs] = std::ranges::mismatch(wanted->cells, found->cells);
    if (ours == wanted->cells.end() && theirs == found->cells.end()) continue;
    if (wanted->line == 1 || found->cells.size() != columns.size())
      return fmt::format("{}:{}: the columns differ", name, found->line);
    return fmt::format("{}:{}: {} is {}; the param set gives {}", name, found->line,
                       columns[ours - wanted->cells.begin()], excerpt(*theirs), excerpt(*ours));
  }
  if (const auto extra = found_records.next()) {
    return fmt::format("{}:{}: '{}' is not in the param set", name, extra->line,
                       excerpt(extra->cells.front()));
  }
  return {};
}

}  // namespace opgate::converters
