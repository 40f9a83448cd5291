#include "formats/results/result_file.h"

#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "core/errors.h"
#include "formats/cases/csv.h"
#include "formats/files/file.h"
#include "formats/files/outputs.h"

namespace opgate {
namespace {

// Runs that add to one file take turns.
class Turn {
 public:
  explicit Turn(std::FILE* stream) : descriptor_(fileno(stream)) { flock(descriptor_, LOCK_EX); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { flock(descriptor_, LOCK_UN); }

 private:
  int descriptor_;
};

std::string line_of(const Cells& cells, const std::vector<std::string>& columns) {
  std::vector<std::string> record;
  record.reserve(columns.size());
  for (const std::string& column : columns)
    record.push_back(cells.contains(column) ? cells.at(column) : "");
  return csv_line(record);
}

// Columns go by name, so a file stays readable when later versions add some.
std::vector<Cells> parse_results(std::string_view text, const std::string& file, Api api) {
  // A run that was killed may have written half a record.
  CsvReader reader(text.substr(0, text.rfind('\n') + 1), ',');
  const std::vector<std::string> header = reader.next().value_or(CsvRecord()).cells;
  for (const char* column :
       {"testcase_name", "outcome", "rerun", api == Api::aclnn ? "precision" : "eager_precision"}) {
    if (std::ranges::count(header, column) == 0)
      throw UsageError("{}: this is not a result file of this runner; it has no column {}", file,
                       column);
  }
  Cells blank;
  for (const std::string& column : result_columns(api)) blank[column];
  std::vector<Cells> rows;
  while (auto record = reader.next()) {
    if (record->bad_quoting || record->cells.size() != header.size()) continue;
    Cells& cells = rows.emplace_back(blank);
    for (std::size_t i = 0; i < header.size(); ++i) cells[header[i]] = std::move(record->cells[i]);
  }
  return rows;
}

}  // namespace

std::vector<Cells> read_result_file(const std::filesystem::path& file, Api api) {
  return parse_results(map_file(file).view, file, api);
}

void write_result_file(const std::filesystem::path& file, Api api, const std::vector<Cells>& rows) {
  const std::vector<std::string> columns = result_columns(api);
  std::string text = csv_line(columns);
  for (const Cells& cells : rows) text += line_of(cells, columns);
  write_file(file, text);
}

ResultFile::ResultFile(std::filesystem::path file, Api api,
                       const std::map<std::size_t, Cells>& kept, bool append)
    : path_(std::move(file)), api_(api), columns_(result_columns(api)), append_(append) {
  for (const auto& [position, cells] : kept) lines_[position] = line_of(cells, columns_);
  if (append) {
    start_appending();
    return;
  }
  if (kept.empty()) set_aside(path_);
  rewrite();
}

void ResultFile::open() {
  stream_.reset(std::fopen(path_.c_str(), "abe"));
  write("");
}

void ResultFile::start_appending() {
  open();
  const Turn turn(stream_.get());
  const SharedBytes bytes = std::filesystem::is_other(path_) ? SharedBytes() : map_file(path_);
  const std::vector<std::string> header =
      CsvReader(bytes.view, ',').next().value_or(CsvRecord()).cells;
  // A file of the first release lacks this column.
  if (!header.empty() && std::ranges::count(header, "accumulate") == 0)
    std::erase(columns_, "accumulate");
  if (bytes.view.empty()) {
    write(csv_line(columns_));
  } else if (header != columns_) {
    throw UsageError(
        "{}: its columns are not this runner's, so no rows can be added to it; choose another file",
        path_.string());
  } else if (!bytes.view.ends_with('\n')) {
    write("\r\n");
  }
}

void ResultFile::write(std::string_view text) {
  if (!stream_ || std::fwrite(text.data(), 1, text.size(), stream_.get()) != text.size() ||
      std::fflush(stream_.get()) != 0)
    throw UsageError("{}: cannot write the results: {}", path_.string(), std::strerror(errno));
}

void ResultFile::add(std::size_t position, const Cells& cells) {
  in_order_ = in_order_ && (lines_.empty() || lines_.rbegin()->first < position);
  const Turn turn(stream_.get());
  write(lines_[position] = line_of(cells, columns_));
}

void ResultFile::finish() {
  if (!in_order_ && !append_ && std::filesystem::is_regular_file(path_)) rewrite();
}

std::string ResultFile::text() const {
  std::string text = csv_line(columns_);
  for (const auto& entry : lines_) text += entry.second;
  return text;
}

std::vector<Cells> ResultFile::rows() const { return parse_results(text(), path_, api_); }

void ResultFile::rewrite() {
  // A pipe must be opened only once.
  const bool is_device = std::filesystem::is_other(path_);
  if (!is_device) write_file(path_, text());
  open();
  if (is_device) write(text());
  in_order_ = true;
}

}  // namespace opgate
