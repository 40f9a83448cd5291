// One sheet of an .xlsx or .xlsm workbook, as the text that its cells show. No formula is run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/cases/csv.h"
#include "formats/files/zip_archive.h"

namespace opgate {

struct Sheet {
  std::string name;
  std::vector<CsvRecord> records;  // a record's line is its row
};

bool is_workbook(const ZipArchive& archive);
// The first sheet, unless one is named. Throws UsageError.
Sheet read_sheet(ZipArchive& archive, const std::optional<std::string>& name,
                 std::vector<std::string>& warnings);

}  // namespace opgate
