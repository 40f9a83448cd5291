#include "formats/files/outputs.h"

#include <algorithm>
#include <vector>

#include "core/errors.h"
#include "formats/files/file.h"

namespace opgate {
namespace {

// How a file starts, and what its first line or its text then holds.
struct Form {
  OutputKind kind;
  std::string_view start;
  std::vector<std::string_view> in_first_line, in_text;
};

bool has_content(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(file, ignored) &&
         !std::filesystem::is_empty(file, ignored);
}

}  // namespace

bool may_replace(const std::filesystem::path& file, OutputKind kind) try {
  if (!has_content(file)) return true;
  using enum OutputKind;
  const std::vector<Form> forms{
      {results, "testcase_name,api_name,precision", {",outcome,reason,seed,rerun,"}},
      {results, "testcase_name,api_name,status,fail_reason\r"},
      {json, "{", {}, {R"("format")", R"("opgate-results")"}},
      {junit, "<?xml", {}, {R"(<testsuite name="opgate.)"}},
      {html, "<!DOCTYPE html>", {}, {R"("format":"opgate-results")"}},
      {timings, "operator,case,target,provider,median_us,"},
      {timings, "graph,target,leg,mode,figure,value"},
      {timings, "[", {}, {R"("manner")", R"("timings")"}},
      {timings, "[]\n"},
      {progress, "StartAt:", {}, {"\nCompletedCases:"}},
      {shrunk, "testcase_name,api_name,", {",data_key"}, {"_shrunk"}}};
  const SharedBytes bytes = map_file(file);
  const auto has_all = [](std::string_view text, const std::vector<std::string_view>& parts) {
    return std::ranges::all_of(
        parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
  };
  return std::ranges::any_of(forms, [&](const Form& form) {
    return form.kind == kind && bytes.view.starts_with(form.start) &&
           has_all(bytes.view.substr(0, bytes.view.find('\n')), form.in_first_line) &&
           has_all(bytes.view, form.in_text);
  });
} catch (const UsageError&) {
  return false;
}

std::filesystem::path previous_of(const std::filesystem::path& file, int number) {
  return hidden_beside(file, number == 1 ? "previous" : fmt::format("{}.previous", number));
}

std::vector<std::filesystem::path> all_previous_of(const std::filesystem::path& file) {
  std::vector<std::filesystem::path> files;
  for (int number = 1; has_content(previous_of(file, number)); ++number)
    files.push_back(previous_of(file, number));
  return files;
}

void set_aside(const std::filesystem::path& file) {
  if (!has_content(file)) return;
  const int number = static_cast<int>(all_previous_of(file).size()) + 1;
  std::error_code ignored;
  std::filesystem::rename(target_of(file), previous_of(file, number), ignored);
}

}  // namespace opgate
