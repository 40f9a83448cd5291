#include "formats/cases/csv.h"

#include <iconv.h>

#include <algorithm>
#include <cstdint>

#include "core/errors.h"
#include "core/text.h"
#include "formats/files/file.h"

namespace opgate {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kOpeningQuote = "“";
constexpr std::string_view kClosingQuote = "”";

// Nothing if the bytes are not text in that encoding.
std::optional<std::string> to_utf8(std::string_view bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return {};
  std::string text(2 * bytes.size(), '\0');
  char* in = const_cast<char*>(bytes.data());  // iconv only reads it
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  const bool converted =
      iconv(converter, &in, &in_left, &out, &out_left) != static_cast<std::size_t>(-1);
  iconv_close(converter);
  text.resize(text.size() - out_left);
  if (!converted || text.find('\0') != std::string::npos) return {};
  return text;
}

bool is_line_end(char letter) { return letter == '\n' || letter == '\r'; }

// Moves `at` from an opening quote to past the closing one. False if there is none.
bool read_quoted(std::string_view text, std::size_t& at, std::string& cell) {
  for (++at; at < text.size(); ++at) {
    if (text[at] == '"') {
      ++at;
      if (!text.substr(at).starts_with('"')) return true;
    }
    cell += text[at];
  }
  return false;
}

// Reads one record from the start of the text, and gives its length without the line end.
std::size_t split_record(std::string_view text, char delimiter, CsvRecord& record) {
  std::size_t at = 0;
  const auto until_separator = [&] {
    const std::size_t start = at;
    while (at < text.size() && text[at] != delimiter && !is_line_end(text[at])) ++at;
    return text.substr(start, at - start);
  };
  for (;; ++at) {
    while (at < text.size() && text[at] == ' ') ++at;
    std::string cell;
    if (at < text.size() && text[at] == '"') {
      const bool closed = read_quoted(text, at, cell);
      if (!trim(until_separator()).empty() || !closed) record.bad_quoting = true;
    } else {
      cell = until_separator();
    }
    if (record.cells.size() <= kMaxColumns) record.cells.emplace_back(trim(cell));
    if (at == text.size() || text[at] != delimiter) return at;
  }
}

// As a word processor leaves a quoted cell that has a comma.
bool is_cut_inside_curly_quotes(const std::string& cell) {
  return cell.starts_with(kOpeningQuote) && cell.find(kClosingQuote) == std::string::npos;
}

std::string with_straight_quotes(std::string_view text) {
  std::string straight;
  while (!text.empty()) {
    const bool curly = text.starts_with(kOpeningQuote) || text.starts_with(kClosingQuote);
    straight += curly ? '"' : text.front();
    text.remove_prefix(curly ? kOpeningQuote.size() : 1);
  }
  return straight;
}

// Apostrophes count too, so that the one that inert() adds can be told from the user's.
bool looks_like_formula(std::string_view text) {
  const std::size_t first = text.find_first_not_of('\'');
  return first != std::string_view::npos &&
         std::string_view("=+-@\t\r").find(text[first]) != std::string_view::npos;
}

}  // namespace

std::string decode_text(std::string_view bytes, const std::string& file) {
  const bool wide = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  auto text = to_utf8(bytes, wide ? "UTF-16" : "UTF-8");
  if (!text && !wide && !bytes.starts_with(kByteOrderMark)) text = to_utf8(bytes, "GB18030");
  if (!text)
    throw UsageError(
        "{}: the file is not text in UTF-8, GB18030 or UTF-16 with a byte-order mark; save it as "
        "UTF-8",
        file);
  if (text->starts_with(kByteOrderMark)) text->erase(0, kByteOrderMark.size());
  return std::move(*text);
}

std::string read_text_file(const std::filesystem::path& file) {
  return decode_text(read_file(file), file.string());
}

std::optional<CsvRecord> CsvReader::next() {
  if (at_ >= text_.size()) return {};
  const std::string_view rest = text_.substr(at_);
  CsvRecord record{.line = line_};
  std::size_t length = split_record(rest, delimiter_, record);
  if (record.bad_quoting) {
    record.cells.clear();
    length = split_record(rest.substr(0, rest.find_first_of("\r\n")), delimiter_, record);
  } else if (std::ranges::any_of(record.cells, is_cut_inside_curly_quotes)) {
    CsvRecord straight{.line = line_};
    split_record(with_straight_quotes(rest.substr(0, length)), delimiter_, straight);
    if (!straight.bad_quoting) record = std::move(straight);
  }
  const int first_line = line_;
  const bool has_line_end = length < rest.size();
  length += rest.substr(length).starts_with("\r\n") ? 2 : 1;
  for (std::size_t i = 0; i < std::min(length, rest.size()); ++i) {
    if (is_line_end(rest[i]) && !rest.substr(i).starts_with("\r\n")) ++line_;
  }
  record.last_line = std::max(first_line, line_ - (has_line_end ? 1 : 0));
  at_ += length;
  return record;
}

std::string csv_line(std::span<const std::string> cells) {
  std::string line;
  for (const std::string& cell : cells) {
    if (&cell != cells.data()) line += ',';
    const bool quoted = cell.find_first_of(",;\t\"\r\n") != std::string::npos;
    if (quoted) line += '"';
    for (const char letter : cell) line.append(letter == '"' ? 2 : 1, letter);
    if (quoted) line += '"';
  }
  return line + "\r\n";
}

std::string inert(std::string text) {
  return looks_like_formula(text) ? "'" + text : std::move(text);
}

std::string without_inert_mark(std::string_view cell) {
  return std::string(cell.substr(cell.starts_with('\'') && looks_like_formula(cell) ? 1 : 0));
}

}  // namespace opgate
