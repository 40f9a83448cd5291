// Double-quote CSV, read and written.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opgate {

// As many as a spreadsheet has. A record is cut one cell after this.
inline constexpr std::size_t kMaxColumns = 16384;

// UTF-8, from UTF-8, UTF-16 with a byte-order mark, or GB18030. These throw UsageError.
std::string decode_text(std::string_view bytes, const std::string& file);
std::string read_text_file(const std::filesystem::path& file);

struct CsvRecord {
  int line = 0;                    // where it starts, from 1
  std::vector<std::string> cells;  // unquoted, then trimmed
  bool bad_quoting = false;
  int last_line = 0;
};

// Takes any line ends. A record with a stray quote ends with its line, and swallows no other.
class CsvReader {
 public:
  CsvReader(std::string_view text, char delimiter) : text_(text), delimiter_(delimiter) {}
  std::optional<CsvRecord> next();

 private:
  std::string_view text_;
  char delimiter_;
  std::size_t at_ = 0;
  int line_ = 1;
};

// One record, with its CRLF.
std::string csv_line(std::span<const std::string> cells);
// Users' text as a cell that no spreadsheet runs as a formula.
std::string inert(std::string text);
std::string without_inert_mark(std::string_view cell);

}  // namespace opgate
