#include "runner/program.h"

#include <csignal>
#include <cstdio>

#include "formats/cases/columns.h"
#include "reports/console.h"
#include "runner/earlier_outputs.h"
#include "runner/filters.h"
#include "runner/graph_run.h"
#include "runner/legs.h"
#include "runner/merge.h"
#include "runner/rerun_failed.h"
#include "runner/run.h"
#include "runner/survey.h"
#include "runner/validate.h"
#include "engine/specs/user_specs.h"
#include "engine/workers/serve.h"

namespace opgate {

namespace {

// A pass of our operator must never be taken for a pass of another package's. Where that package is
// there, its operator runs. Returns a note for each that is not.
std::vector<std::string> settle_stand_ins(CaseFile& file, const Program& program,
                                          Options& options) {
  std::vector<std::string> notes;
  if (!options.providers.empty() || options.validate || options.coverage ||
      options.data.mode == DataMode::prepare)
    return notes;
  std::map<std::string, bool> importable;
  for (CaseRow& row : file.rows) {
    const OpSpec* spec = find_operator(program.operators, program.api, row.api_name());
    if (spec == nullptr || is_enabled(row) == false) continue;
    for (const auto& [api_name, package] : spec->signature(program.api).stands_in_for) {
      if (api_name != row.api_name()) continue;
      const auto [known, is_new] = importable.try_emplace(package);
      if (is_new) known->second = python_can_import(options.python, package);
      if (is_new && !known->second)
        notes.push_back(
            fmt::format("{0} cannot be imported with {1}, so its cases ran on torch.ops.opgate and "
                        "say nothing of {0}",
                        package, options.python));
      if (is_new && known->second) {
        options.user.imports.push_back(package);
        options.user.providers.push_back(package);
        options.runs_in_python = true;
      }
      if (known->second) row.provider.path = api_name;
    }
  }
  return notes;
}

// No two rows may dump into one folder. Returns a warning for each prefix that is given up.
std::vector<std::string> settle_dump_folders(const CaseFile& file, Options& options) {
  DumpSettings& dump = options.data.dump;
  std::vector<std::string> warnings;
  if (!dump.any()) return warnings;
  if (!options.providers.empty()) dump.first_provider = options.providers.front().name;
  std::map<std::string_view, int> users;
  for (const CaseRow& row : file.rows) {
    ++users[row.name()];
    if (read_word(row, "dump_file_prefix") != row.name())
      ++users[read_word(row, "dump_file_prefix")];
  }
  for (const CaseRow& row : file.rows) {
    const std::string_view prefix = read_word(row, "dump_file_prefix");
    if (!prefix.empty() && users[prefix] > 1 && dump.shared_prefixes.emplace(prefix).second)
      warnings.push_back(fmt::format(
          "{}: dump_file_prefix is '{}', which another row uses too, so each dumps under its name",
          row.place(), excerpt(prefix)));
  }
  return warnings;
}

int list_cases(const CaseFile& file, const Options& options) {
  for (const Wanted& wanted : wanted_rows(file, options.filters, options.cases.seed)) {
    if (is_enabled(*wanted.row) != false) fmt::print("{}\n", printable(wanted.row->name()));
  }
  return 0;
}

int run_file(const Program& program, Options& options) {
  CaseFile file = read_case_file(options.input, program.api, options.sheet);
  if (options.list) return list_cases(file, options);
  std::vector<std::string> notes = settle_stand_ins(file, program, options);
  std::set<std::string> user_operators;
  for (const CaseRow& row : file.rows) {
    options.reads_in_python =
        options.reads_in_python || needs_python(row, program.operators, program.api, options.user);
    if (find_operator(program.operators, program.api, row.api_name()) == nullptr)
      user_operators.emplace(row.api_name());
  }
  options.runs_in_python = options.runs_in_python || options.reads_in_python;

  ErrandWorker errands(python_command(program, options), worker_settings(program, options, {}),
                       options.pool.timeout_seconds);
  const UserSpecs user_specs(
      program.api, options.user, [&](const std::string& question) { return errands.ask(question); },
      /*runs_hooks=*/false);
  options.cases.user_specs = &user_specs;
  bool uses_unknown_columns = false;
  for (CaseRow& row : file.rows)
    uses_unknown_columns = user_specs.complete(row) || uses_unknown_columns;
  for (const std::string& warning : file.warnings) {
    if (!uses_unknown_columns || warning.find("is unknown and was ignored") == std::string::npos)
      warn(warning);
  }

  for (const std::string& warning : settle_dump_folders(file, options)) warn(warning);
  const Support support(options.supports, program.operators,
                        tests_foreign_library(program, options), user_operators);
  const Fitter fitter(program.operators, options.cases, support);
  Selection selection = select_cases(file, fitter, options);
  for (const std::string& warning : selection.warnings) warn(warning);
  std::set<std::string> api_names;
  for (const SelectedCase& each : selection.cases) api_names.emplace(each.row->api_name());
  for (const std::string& remark : user_specs.remarks_on(api_names)) {
    warn(remark);
    notes.push_back(remark);
  }
  if (options.coverage) return report_coverage(selection, fitter);
  // A misspelt target is bad usage, even where nothing runs on it.
  if ((options.validate || options.data.mode == DataMode::prepare) &&
      options.targets.origin == "--targets")
    choose_targets(file, program, options);
  if (options.validate) return report_validation(selection, fitter, options);
  if (options.data.mode == DataMode::prepare) {
    selection.targets = {{.name = "cpu", .libraries = libraries_of(program, options)}};
    for (SelectedCase& each : selection.cases) each.target = selection.targets.data();
  } else {
    spread_over_targets(selection, choose_targets(file, program, options), options);
  }
  options.targets.are_several = selection.targets.size() > 1;
  return run_cases(program, selection, fitter, options, errands, notes);
}

int run_command(const Program& program, const std::vector<std::string>& arguments) {
  auto options = parse_options(program.api, program.name, arguments);
  if (!options) return 0;

  if (options->targets.list) return list_targets(program, *options);
  if (options->list_operators) return list_operators(program, *options);
  if (!options->merged.empty()) return merge_shards(*options);
  if (options->filters.earlier_results) go_by_earlier_results(program, *options);
  for (const std::string& warning : options->warnings) warn(warning);
  // A file that outgrows a limit is then an error like a full disk, and not the end of the process.
  std::signal(SIGXFSZ, SIG_IGN);

  return options->graph.file.empty() ? run_file(program, *options)
                                     : run_graph_file(program, *options);
}

}  // namespace

int run_program(const Program& program, int argc, const char* const* argv) noexcept try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments == std::vector<std::string>{kWorkerFlag})
    return serve(program.operators, make_native_path, program.graphs);
  const EarlierOutputs earlier(typed_words(runner_flags(program.api), arguments));
  const int status = run_command(program, arguments);
  if (status <= 1) earlier.discard();
  return status;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", program.name.c_str(), indented(error.what()).c_str());
  return 2;
}

}  // namespace opgate
