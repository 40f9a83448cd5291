#include "converters/program.h"

#include <fmt/ranges.h>

#include <cstdio>

#include "converters/case_files.h"
#include "converters/conversion.h"
#include "converters/options.h"
#include "converters/param_set.h"
#include "harness/reports/console.h"

namespace opgate::converters {
namespace {

void say(std::FILE* stream, std::string_view line) { fmt::print(stream, "{}\n", printable(line)); }

// Long lists are cut, so that the first cause stays on the screen.
void say_all(std::string_view kind, const std::vector<std::string>& lines) {
  constexpr std::size_t kShown = 20;
  for (std::size_t i = 0; i < std::min(lines.size(), kShown); ++i)
    say(stderr, fmt::format("{}: {}", kind, lines[i]));
  if (lines.size() > kShown)
    say(stderr, fmt::format("{}: and {} more", kind, lines.size() - kShown));
}

int convert_file(const Options& options) {
  const ParamSet set = read_param_set(options);
  say_all("note", set.notes);
  const Conversion conversion = convert(set, options);
  say_all("note", conversion.notes);
  say_all("error", conversion.errors);
  if (!conversion.errors.empty()) {
    say(stderr, "No file was written.");
    return 1;
  }

  const std::vector<CaseFileText> files = case_file_texts(conversion.rows, options);
  std::vector<std::string> names;
  std::vector<std::string> stale;
  for (const CaseFileText& file : files) {
    names.push_back(file.path.string());
    if (auto reason = options.check ? why_stale(file) : std::nullopt) stale.push_back(*reason);
  }
  say_all("stale", stale);
  if (!stale.empty()) {
    say(stderr, "Run the same command without --check to write the files.");
    return 1;
  }
  if (!options.check) write_all(files);
  say(stdout, fmt::format("{} {} ({} disabled) from {} of {}: {} {}", conversion.cases,
                          conversion.cases == 1 ? "case" : "cases", conversion.disabled, set.source,
                          options.input.string(), options.check ? "up to date in" : "written to",
                          fmt::join(names, " and ")));
  return 0;
}

}  // namespace

int run_converter(const Registry& operators, int argc, char** argv) noexcept try {
  const auto options = parse_options(operators, argc, argv);
  return options ? convert_file(*options) : 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "params_to_cases: %s\n", printable(error.what()).c_str());
  return 2;
}

}  // namespace opgate::converters
