#include "harness/runner/program.h"

#include <csignal>
#include <cstdio>

#include "harness/reports/console.h"
#include "harness/runner/legs.h"
#include "harness/runner/merge.h"
#include "harness/runner/rerun_failed.h"
#include "harness/runner/run.h"
#include "harness/runner/validate.h"
#include "harness/workers/serve.h"

namespace opgate {

int run_program(const Program& program, int argc, const char* const* argv) noexcept try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments == std::vector<std::string>{kWorkerFlag}) {
    return serve(program.operators, [&](const WorkerSettings& settings) {
      return make_native_path(program, settings);
    });
  }
  auto options = parse_options(program.api, program.name, arguments);
  if (!options) return 0;

  if (!options->merged.empty()) return merge_shards(*options);
  if (options->filters.earlier_results) go_by_earlier_results(program, *options);
  for (const std::string& warning : options->warnings) warn(warning);
  // A file that outgrows a limit is then an error like a full disk, and not the end of the process.
  std::signal(SIGXFSZ, SIG_IGN);

  const CaseFile file = read_case_file(options->input, program.api, options->sheet);
  for (const std::string& warning : file.warnings) warn(warning);
  const Support support =
      read_support(options->supports, program.operators, tests_foreign_library(program, *options));
  const Fitter fitter(program.operators, options->cases, support);
  Selection selection = select_cases(file, fitter, *options);
  for (const std::string& warning : selection.warnings) warn(warning);
  return options->validate ? report_validation(selection, fitter, *options)
                           : run_cases(program, selection, fitter, *options);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", program.name.c_str(), printable(error.what()).c_str());
  return 2;
}

}  // namespace opgate
