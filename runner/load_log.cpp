#include "runner/load_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "core/text.h"
#include "formats/files/file.h"
#include "formats/files/sha256.h"
#include "runner/flags.h"

namespace opgate {
namespace {

// What decides which file a name leads to.
std::string search_line() {
  std::error_code ignored;
  std::string text = std::filesystem::current_path(ignored);
  for (const char* name : {"LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "OPGATE_PYTHON"}) {
    const char* value = std::getenv(name);
    text += fmt::format("\n{}", value != nullptr ? value : "");
  }
  return "search " + sha256(text);
}

// The time tells it from the same row of another run.
std::string row_line(const Cells& cells) {
  std::string text;
  for (const char* column : {"testcase_name", "provider", "target", "outcome", "case_perf_us"})
    text += fmt::format("{} ", cells.contains(column) ? cells.at(column) : "");
  return "row " + sha256(text);
}

// Empty if all is as the log has it.
std::string change_since(const std::set<std::string>& log) {
  if (!log.contains(search_line())) return "the working folder or a search path has changed";
  for (const std::string& line : log) {
    const std::size_t tab = line.find('\t');
    if (tab != std::string::npos && stamp_of(line.substr(tab + 1)) != line.substr(0, tab))
      return line.substr(tab + 1) + " has changed";
  }
  return "";
}

}  // namespace

KeptRows unchanged_rows(const std::filesystem::path& results, std::map<std::size_t, Cells> rows) {
  KeptRows kept;
  std::string why = "it is not known what they loaded";
  std::error_code ignored;
  const auto folder = std::filesystem::absolute(target_of(results), ignored).parent_path();
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (entry.path().extension() != ".loaded" || !entry.is_regular_file(ignored)) continue;
    std::set<std::string> log;
    std::ifstream stream(entry.path());
    for (std::string line; std::getline(stream, line);) log.insert(line);
    const auto is_listed = [&](const auto& row) { return log.contains(row_line(row.second)); };
    if (std::ranges::none_of(rows, is_listed)) continue;
    if (const std::string change = change_since(log); !change.empty()) {
      why = change;
      continue;
    }
    std::ranges::copy_if(rows, std::inserter(kept.rows, kept.rows.end()), is_listed);
    std::erase_if(rows, is_listed);
    kept.log.merge(log);
  }
  if (!rows.empty())
    kept.note = fmt::format("{} of the earlier rows ran again, since {}", rows.size(), why);
  return kept;
}

LoadLog::LoadLog(const std::filesystem::path& results, std::set<std::string> earlier_lines)
    : lines_(std::move(earlier_lines)) {
  if (std::error_code ignored; results.empty() || std::filesystem::is_other(results, ignored))
    return;
  lines_.insert(search_line());
  stream_.open(hidden_beside(results, "loaded"));
  for (const std::string& line : lines_) stream_ << line << '\n';
  add_files(loaded_code());
  const char* folders = std::getenv("LD_LIBRARY_PATH");
  add_files(split_list(folders != nullptr ? folders : "", ":"));
  stream_.flush();
}

void LoadLog::add_stamps(const Stamps& stamps) {
  for (const auto& [file, stamp] : stamps) {
    if (const auto [line, is_new] = lines_.insert(fmt::format("{}\t{}", stamp, file)); is_new)
      stream_ << *line << '\n';
  }
}

void LoadLog::add_row(const Cells& cells) { stream_ << row_line(cells) << '\n' << std::flush; }

}  // namespace opgate
