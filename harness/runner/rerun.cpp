#include "harness/runner/rerun.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace opgate {
namespace {

bool is_plain(std::string_view word) {
  return !word.empty() && std::ranges::all_of(word, [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("_-./=,:+@").find(letter) != std::string_view::npos;
  });
}

std::string shell_word(std::string_view word) {
  if (is_plain(word)) return std::string(word);
  std::string quoted = "'";
  for (const char letter : word)
    quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

}  // namespace

RerunCommands::RerunCommands(const std::filesystem::path& program, const Options& options)
    : before_(fmt::format("{} -i {}", shell_word(program.string()),
                          shell_word(std::filesystem::absolute(options.input).string()))) {
  for (const std::string& flag : options.deciding_flags) after_ += " " + shell_word(flag);
  after_ += " -o " + shell_word("./" + options.input.stem().string() + "_rerun.csv");
}

std::string RerunCommands::for_row(const CaseRow& row) const {
  // A name survives edits to the file, but -t cannot take every name.
  const bool by_name = is_plain(row.name()) && row.name().front() != '-' &&
                       row.name().find(',') == std::string_view::npos;
  return before_ +
         (by_name ? fmt::format(" -t {}", row.name()) : fmt::format(" --ti {}", row.index)) +
         after_;
}

}  // namespace opgate
