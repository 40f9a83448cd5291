#include "runner/rerun.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <ranges>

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

RerunCommands::RerunCommands(const Options& options)
    : start_(fmt::format(
          "{}{} {} {}",
          options.graph.flags.empty() ? ""
                                      : "OPGATE_FLAGS=" + shell_word(options.graph.flags) + " ",
          shell_word(options.caller.executable.string()),
          options.graph.file.empty() ? "-i" : "--graph",
          shell_word(std::filesystem::absolute(options.input).lexically_normal().string()))),
      requires_targets_(options.targets.required),
      has_rows_(options.graph.file.empty()) {
  for (const std::string& flag : options.deciding_flags) start_ += " " + shell_word(flag);
  start_ += " -o " + shell_word("./" + options.input.stem().string() + "_rerun.csv") + " ";
}

std::string RerunCommands::for_row(const CaseRow& row, const Provider& provider,
                                   const Target& target,
                                   const std::vector<const CaseRow*>& history) const {
  // A spreadsheet's cell holds no more.
  constexpr std::size_t kMaxListBytes = 30'000;
  std::string start = start_;
  if (target.kind == Target::Kind::own)
    start +=
        fmt::format("--targets={} {}", target.name, requires_targets_ ? "--require-targets " : "");
  if (!provider.name.empty())
    start += shell_word("--provider=" + provider.name + "=" + provider.path) + " ";
  if (!has_rows_) return start.substr(0, start.size() - 1);
  if (row.name().empty()) return start + fmt::format("--ti {}", row.index);
  std::string names(row.name());
  for (const CaseRow* earlier : history | std::views::reverse) {
    const bool listable = row.name().find(',') == std::string_view::npos &&
                          earlier->name().find(',') == std::string_view::npos;
    if (listable && names.size() < kMaxListBytes)
      names = fmt::format("{},{}", earlier->name(), names);
  }
  return start +
         (names.front() == '-' ? shell_word("--testcase=" + names) : "-t " + shell_word(names));
}

}  // namespace opgate
