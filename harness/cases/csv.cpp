#include "harness/cases/csv.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "core/errors.h"

namespace opgate {
namespace {

constexpr std::size_t kMaxFileBytes = std::size_t{256} << 20;

std::string read_bytes(const std::filesystem::path& file) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(std::fopen(file.c_str(), "rb"),
                                                               std::fclose);
  std::string bytes;
  std::array<char, 65536> buffer{};
  while (stream && std::feof(stream.get()) == 0 && std::ferror(stream.get()) == 0) {
    bytes.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), stream.get()));
    if (bytes.size() > kMaxFileBytes)
      throw UsageError("{}: the file is over {} MiB, which is the limit", file.string(),
                       kMaxFileBytes >> 20);
  }
  if (!stream || std::ferror(stream.get()) != 0)
    throw UsageError("{}: cannot read the file: {}", file.string(), std::strerror(errno));
  return bytes;
}

// Nothing if the bytes are not text in that encoding.
std::optional<std::string> to_utf8(std::string& bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return {};
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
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
    record.cells.emplace_back(trim(cell));
    if (at == text.size() || text[at] != delimiter) return at;
  }
}

}  // namespace

std::string read_text_file(const std::filesystem::path& file) {
  std::string bytes = read_bytes(file);
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0")) {
    throw UsageError("{}: this is a workbook or an archive; save the cases as CSV", file.string());
  }
  const bool wide = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  auto text = to_utf8(bytes, wide ? "UTF-16" : "UTF-8");
  if (!text && !wide) text = to_utf8(bytes, "GB18030");
  if (!text)
    throw UsageError("{}: the file is not text in UTF-8, UTF-16 or GB18030; save it as UTF-8",
                     file.string());
  return text->starts_with("\xEF\xBB\xBF") ? text->substr(3) : *text;
}

std::string_view trim(std::string_view text) {
  for (bool trimmed = true; trimmed;) {
    const std::size_t size = text.size();
    for (const std::string_view blank :
         {" ", "\t", "\r", "\n", "\xC2\xA0"}) {  // the last is a no-break space
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
    trimmed = text.size() != size;
  }
  return text;
}

std::optional<CsvRecord> CsvReader::next() {
  if (at_ >= text_.size()) return {};
  const std::string_view rest = text_.substr(at_);
  CsvRecord record{.line = line_};
  std::size_t length = split_record(rest, delimiter_, record);
  if (record.bad_quoting) {
    record.cells.clear();
    length = split_record(rest.substr(0, rest.find_first_of("\r\n")), delimiter_, record);
  }
  length += rest.substr(length).starts_with("\r\n") ? 2 : 1;
  for (std::size_t i = 0; i < std::min(length, rest.size()); ++i) {
    if (is_line_end(rest[i]) && !rest.substr(i).starts_with("\r\n")) ++line_;
  }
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
  const bool formula =
      !text.empty() && std::string_view("=+-@\t\r").find(text.front()) != std::string_view::npos;
  return formula ? "'" + text : std::move(text);
}

}  // namespace opgate
