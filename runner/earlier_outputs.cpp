#include "runner/earlier_outputs.h"

#include <algorithm>

namespace opgate {
namespace {

namespace fs = std::filesystem;

std::optional<std::string> word_of(const TypedWords& words, std::string_view flag) {
  const auto found = words.find(flag);
  return found != words.end() ? std::optional(found->second) : std::nullopt;
}

bool is_set(const TypedWords& words, std::string_view flag) {
  return is_true(word_of(words, flag).value_or("false"));
}

// By any other flag, a misspelt one too.
bool is_read(const TypedWords& words, const fs::path& file) {
  return std::ranges::any_of(words, [&](const auto& word) {
    const auto is_this = [&](const auto& report) { return word.first == report.first; };
    return word.first != "output" && std::ranges::none_of(kReportFlags, is_this) &&
           is_same_file(word.second, file);
  });
}

bool writes_results(const TypedWords& words) {
  if (is_set(words, "validate")) return words.contains("output") && !words.contains("graph");
  return !is_set(words, "list") && !is_set(words, "coverage") &&
         (words.contains("input") || words.contains("graph") || words.contains("output"));
}

}  // namespace

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  return !fs::is_other(a, ignored) &&
         (fs::equivalent(a, b, ignored) || fs::absolute(a, ignored).lexically_normal() ==
                                               fs::absolute(b, ignored).lexically_normal());
}

fs::path result_file_of(const TypedWords& words) {
  if (const auto given = word_of(words, words.contains("append") ? "append" : "output")) {
    std::error_code ignored;
    return fs::path(*given).extension() == ".csv" || fs::is_other(*given, ignored)
               ? *given
               : *given + ".csv";
  }
  std::string stem =
      fs::path(word_of(words, words.contains("graph") ? "graph" : "input").value_or("")).stem();
  if (const auto sheet = word_of(words, "sheet")) stem += "_" + *sheet;
  std::ranges::replace(stem, '/', '_');
  return stem + (words.contains("rerun-failed") ? "_rerun.csv" : "_result.csv");
}

EarlierOutputs::EarlierOutputs(const TypedWords& words) {
  if (words.contains("help") || words.contains("version") || is_set(words, "list-targets") ||
      is_set(words, "list-ops"))
    return;
  std::error_code ignored;
  for (const auto& [flag, kind] : kReportFlags) {
    const fs::path file = word_of(words, flag).value_or("");
    if (!file.has_filename() || !may_replace(file, kind) || is_read(words, file)) continue;
    files_.push_back(file);
    set_aside(file);
  }

  const fs::path results = result_file_of(words);
  if (!writes_results(words) || fs::is_other(results, ignored)) return;
  lock_ = std::make_unique<FileLock>(results, words.contains("append"));
  if (words.contains("append") || !may_replace(results, OutputKind::results)) return;
  files_.push_back(results);
  if (!is_set(words, "resume")) {
    if (!is_read(words, results)) set_aside(results);
  } else if (const auto earlier = all_previous_of(results);
             !earlier.empty() && !fs::exists(results, ignored)) {
    fs::rename(earlier.back(), target_of(results), ignored);
  }
}

void EarlierOutputs::discard() const {
  std::error_code ignored;
  for (const fs::path& file : files_) {
    if (!fs::exists(file, ignored)) continue;
    for (const fs::path& previous : all_previous_of(file)) fs::remove(previous, ignored);
  }
}

}  // namespace opgate
