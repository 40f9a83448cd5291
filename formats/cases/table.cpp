#include "formats/cases/table.h"

#include <algorithm>
#include <cctype>
#include <functional>
#include <utility>

#include "core/errors.h"
#include "core/text.h"
#include "formats/cases/workbook.h"
#include "formats/files/file.h"
#include "formats/files/zip_archive.h"

namespace opgate {
namespace {

constexpr std::size_t kMaxRows = 1'000'000;
constexpr std::size_t kMaxCells = 20'000'000;
// Rows of title that may stand above the header.
constexpr std::size_t kMaxTitleRows = 20;

using NextRecord = std::function<std::optional<CsvRecord>()>;

// Sorting a file can move its header below some cases, which must not pass for a title.
void refuse_if_case(const CsvRecord& title, const Table& table) {
  const std::vector<std::string>& columns = table.header.cells;
  for (std::size_t i = 0; i < std::min(title.cells.size(), columns.size()); ++i) {
    const std::string& cell = title.cells[i];
    const bool has_bracket =
        cell.find_first_of("([") == 0 || cell.starts_with("（") || cell.starts_with("［");
    const bool names_api = (cell.starts_with("aclnn") || cell.starts_with("torch.")) &&
                           cell.find(' ') == std::string::npos && title.cells.size() > 2;
    if ((letters_of(columns[i]) == "tensorviewshapes" && has_bracket) ||
        (letters_of(columns[i]) == "apiname" && names_api))
      throw UsageError(
          "{}:{}: this case stands above the header, which is on line {}; move the header to the "
          "top",
          table.place, title.line, table.header.line);
  }
}

// Nothing if no header comes. `hint` then names a cell that may have been meant for api_name.
std::optional<Table> read_table(const NextRecord& next, const std::string& place,
                                TableBudget& budget, std::string& hint) {
  std::vector<CsvRecord> titles;
  for (;;) {
    auto record = next();
    if (!record || titles.size() > kMaxTitleRows) return {};
    if (!budget.admit(*record)) continue;
    if (std::ranges::count(record->cells, "apiname", letters_of) > 0) {
      Table table{place, std::move(*record)};
      for (const CsvRecord& title : titles) refuse_if_case(title, table);
      for (record = next(); record; record = next()) {
        // Files that were joined repeat their header.
        if (budget.admit(*record) && record->cells != table.header.cells)
          table.records.push_back(std::move(*record));
      }
      return table;
    }
    for (const std::string& cell : record->cells) {
      if (const std::string advice = did_you_mean(cell, {"api_name"});
          hint.empty() && !advice.empty())
        hint = fmt::format("; line {} has '{}'{}", record->line, excerpt(cell), advice);
    }
    titles.push_back(std::move(*record));
  }
}

bool may_name_api(std::string_view cell) {
  const auto is_of_a_name = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '.';
  };
  return std::ranges::all_of(cell, is_of_a_name) &&
         (cell.starts_with("aclnn") || (cell.find('.') != std::string_view::npos &&
                                        std::isalpha(static_cast<unsigned char>(cell[0])) != 0));
}

// Lone double quotes in two rows, such as ditto marks, make one cell of all that lies between them.
void refuse_if_swallowing(const CsvRecord& record, const Table& table, char delimiter) {
  if (record.last_line <= record.line) return;
  const std::vector<std::string>& columns = table.header.cells;
  const std::size_t api = std::ranges::find(columns, "apiname", letters_of) - columns.begin();
  for (std::size_t column = 0; column < record.cells.size(); ++column) {
    // A line of the cell is a row from its start, or from the cell's own column on.
    bool holds_case = false;
    CsvReader reader(record.cells[column], delimiter);
    while (const auto line = reader.next()) {
      for (const std::size_t place : {api, api - column})
        holds_case |= line->cells.size() > std::max<std::size_t>(place, 2) &&
                      may_name_api(line->cells[place]);
    }
    if (holds_case)
      throw UsageError(
          "{}:{}: a double quote here is closed only on line {}, so a case would become part of "
          "this cell; remove both quotes, or write a lone one as \"\"\"\"",
          table.place, record.line, record.last_line);
  }
}

UsageError no_header(const std::string& place, const std::string& hint) {
  return UsageError("{}: no header row has the column api_name, which is required{}", place, hint);
}

// Under whichever delimiter shows a header.
Table read_csv(std::string_view bytes, const std::string& place, TableBudget& budget) {
  const std::string text = decode_text(bytes, place);
  std::string hint;
  for (const char delimiter : {',', ';', '\t', '|'}) {
    CsvReader reader(text, delimiter);
    auto table = read_table([&] { return reader.next(); }, place, budget, hint);
    if (!table) continue;
    for (const CsvRecord& record : table->records) refuse_if_swallowing(record, *table, delimiter);
    return std::move(*table);
  }
  throw no_header(place, hint);
}

Table read_workbook(ZipArchive& archive, const std::optional<std::string>& wanted,
                    TableBudget& budget, std::vector<std::string>& warnings) {
  Sheet sheet = read_sheet(archive, wanted, warnings);
  const std::string place = fmt::format("{}[{}]", archive.file(), sheet.name);
  auto next = sheet.records.begin();
  std::string hint;
  auto table = read_table(
      [&] {
        return next != sheet.records.end() ? std::optional(std::move(*next++)) : std::nullopt;
      },
      place, budget, hint);
  if (!table)
    throw no_header(place, hint.empty() && !wanted ? "; --sheet picks another sheet" : hint);
  return std::move(*table);
}

std::vector<Table> read_archive(ZipArchive& archive, TableBudget& budget,
                                std::vector<std::string>& warnings) {
  if (archive.has("content.xml") || archive.has("xl/workbook.bin"))
    throw UsageError("{}: this kind of workbook cannot be read; save it as .xlsx or CSV",
                     archive.file());
  std::vector<Table> tables;
  for (const std::string& name : archive.names()) {
    // Folders, and what macOS adds to an archive.
    const std::string_view base = std::string_view(name).substr(name.rfind('/') + 1);
    if (base.empty() || base.starts_with("._") || base == ".DS_Store") continue;
    if (lower_case(base).ends_with(".csv")) {
      tables.push_back(read_csv(archive.read(name), archive.file() + "/" + name, budget));
    } else {
      warnings.push_back(
          fmt::format("{}: {} is no .csv file and was not read", archive.file(), name));
    }
  }
  if (tables.empty()) throw UsageError("{}: the archive holds no .csv file", archive.file());
  return tables;
}

}  // namespace

bool TableBudget::admit(CsvRecord& record) {
  if (record.cells.size() > kMaxColumns)
    throw UsageError("{}:{}: the row has over {} cells, which is the limit", file_, record.line,
                     kMaxColumns);
  cells_ += record.cells.size();
  if (cells_ > kMaxCells)
    throw UsageError("{}: the file has over {} cells, which is the limit", file_, kMaxCells);
  while (!record.cells.empty() && record.cells.back().empty()) record.cells.pop_back();
  if (record.cells.empty()) return false;
  if (++rows_ > kMaxRows)
    throw UsageError("{}: the file has over {} rows, which is the limit", file_, kMaxRows);
  return true;
}

std::vector<Table> read_tables(std::string_view bytes, const std::string& file,
                               const std::optional<std::string>& sheet,
                               std::vector<std::string>& warnings) {
  if (bytes.starts_with("\xD0\xCF\x11\xE0"))
    throw UsageError(
        "{}: this is an .xls workbook or one with a password; save it as plain .xlsx or CSV", file);
  TableBudget budget(file);
  std::vector<Table> tables;
  std::optional<ZipArchive> archive;
  if (is_zip(bytes)) archive.emplace(bytes, file, kMaxFileBytes);
  if (archive && is_workbook(*archive)) {
    tables.push_back(read_workbook(*archive, sheet, budget, warnings));
  } else if (sheet) {
    throw UsageError("--sheet is '{}', but {} is no workbook", *sheet, file);
  } else if (archive) {
    tables = read_archive(*archive, budget, warnings);
  } else {
    tables.push_back(read_csv(bytes, file, budget));
  }
  return tables;
}

}  // namespace opgate
