#include "harness/runner/program.h"

#include <cstdio>

#include "harness/reports/console.h"
#include "harness/runner/legs.h"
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
  const auto options = parse_options(program.api, program.name, arguments);
  if (!options) return 0;

  const CaseFile file = read_case_file(options->input, program.api);
  for (const std::string& warning : file.warnings) warn(warning);
  const Support support =
      read_support(options->supports, program.operators, tests_foreign_library(program, *options));
  const Fitter fitter(program.operators, options->cases, support);
  Selection selection = select_cases(file, fitter, *options);
  for (const std::string& warning : selection.warnings) warn(warning);
  return options->validate ? report_validation(selection, *options)
                           : run_cases(program, selection, fitter, *options);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", program.name.c_str(), printable(error.what()).c_str());
  return 2;
}

}  // namespace opgate
