// The header and rows of a CSV file, a workbook, or each CSV file in a zip archive.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/cases/csv.h"

namespace opgate {

struct Table {
  std::string place;  // "cases.csv", "cases.zip/a.csv" or "cases.xlsx[Sheet1]"
  CsvRecord header;
  std::vector<CsvRecord> records;  // none is blank, or ends with an empty cell
};

// What a file has made so far. A small file can unfold to a great deal.
class TableBudget {
 public:
  explicit TableBudget(std::string file) : file_(std::move(file)) {}
  // Drops the record's empty last cells. False if it is blank. Throws UsageError past a limit.
  bool admit(CsvRecord& record);

 private:
  std::string file_;
  std::size_t rows_ = 0;
  std::size_t cells_ = 0;
};

// The bytes tell the kind of file. A header is the first row that names api_name. Throws
// UsageError.
std::vector<Table> read_tables(std::string_view bytes, const std::string& file,
                               const std::optional<std::string>& sheet,
                               std::vector<std::string>& warnings);

}  // namespace opgate
