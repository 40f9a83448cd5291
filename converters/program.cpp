#include "converters/program.h"

#include <fmt/ranges.h>

#include <cstdio>

#include "converters/case_files.h"
#include "converters/conversion.h"
#include "converters/options.h"
#include "converters/param_set.h"
#include "engine/probes/coverage.h"
#include "formats/cases/case_cells.h"
#include "formats/cases/support_file.h"
#include "reports/console.h"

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

// `what` says where the rows come from.
int deliver(const RowsByPath& rows, const std::string& what, const Options& options) {
  const std::vector<CaseFileText> files = case_file_texts(rows, options);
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
  if (!options.check) write_all(files, *options.spec);
  say(stdout, fmt::format("{}: {} {}", what, options.check ? "up to date in" : "written to",
                          fmt::join(names, " and ")));
  return 0;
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
  return deliver(conversion.rows,
                 fmt::format("{} {} ({} disabled) from {} of {}", conversion.cases,
                             conversion.cases == 1 ? "case" : "cases", conversion.disabled,
                             set.source, options.input.string()),
                 options);
}

int generate(const Options& options) {
  const Registry registry{*options.spec};
  const SupportFile support({}, registry, /*foreign=*/options.in_contract);
  RowsByPath rows;
  for (const Api api : {Api::aclnn, Api::torch}) {
    if (options.spec->signature(api).api_name.empty()) continue;
    const Domain domain(registry, {.api = api}, std::bind_front(&SupportFile::of, &support));
    for (const Case& test :
         random_cases(registry.front(), domain, options.random_cases, options.seed))
      rows[api].push_back(row_of(test, api));
  }
  return deliver(
      rows,
      fmt::format(
          "{} for each path from seed {}",
          options.random_cases == 1 ? "1 case" : fmt::format("{} cases", options.random_cases),
          options.seed),
      options);
}

}  // namespace

int run_converter(const Registry& operators, int argc, char** argv) noexcept try {
  const auto options = parse_options(operators, argc, argv);
  if (!options) return 0;
  return options->random_cases > 0 ? generate(*options) : convert_file(*options);
} catch (const std::exception& error) {
  std::fprintf(stderr, "params_to_cases: %s\n", printable(error.what()).c_str());
  return 2;
}

}  // namespace opgate::converters
