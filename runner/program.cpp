#include "runner/program.h"

#include <csignal>
#include <cstdio>

#include "core/library.h"
#include "core/text.h"
#include "engine/contracts/contract.h"
#include "formats/cases/case_cells.h"
#include "formats/cases/columns.h"
#include "formats/cases/literal_parser.h"
#include "formats/cases/support_file.h"
#include "paths/python/interpreter.h"
#include "reports/console.h"
#include "runner/earlier_outputs.h"
#include "runner/filters.h"
#include "runner/graph_run.h"
#include "runner/merge.h"
#include "runner/rerun_failed.h"
#include "runner/run.h"
#include "runner/service.h"
#include "runner/survey.h"
#include "runner/validate.h"
#include "runner/workers.h"

namespace opgate {

namespace {

// A pass of our operator must never be taken for a pass of another package's. Where that package is
// there, its operator runs. Returns a note for each that is not.
std::vector<std::string> settle_stand_ins(const CaseFile& file, const Program& program,
                                          Options& options) {
  std::vector<std::string> notes;
  if (!options.user.providers.empty() || options.validate || options.coverage ||
      options.data.mode == DataMode::prepare)
    return notes;
  std::map<std::string, bool> importable;
  for (const CaseRow& row : file.rows) {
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
        options.runs_in_python = true;
      }
      if (known->second) options.foreign_apis.insert(api_name);
    }
  }
  return notes;
}

// No two rows may dump into one folder. Returns a warning for each prefix that is given up.
std::vector<std::string> settle_dump_folders(const CaseFile& file, Options& options) {
  DumpSettings& dump = options.data.dump;
  std::vector<std::string> warnings;
  if (!dump.any()) return warnings;
  if (!options.user.providers.empty()) dump.first_provider = options.user.providers.front().name;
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
    if (is_enabled(*wanted.row) == false) continue;
    if (options.caller.result != nullptr) {
      options.caller.result->names.emplace_back(wanted.row->name());
    } else {
      fmt::print("{}\n", printable(wanted.row->name()));
    }
  }
  return 0;
}

// Whether Python is needed to read the case.
bool needs_python(const CaseRow& row, const Program& program, const UserSettings& user) try {
  if (!user.plugins.empty()) return true;
  if (is_enabled(row) == false || row.api_name().empty()) return false;
  const std::string golden_api = golden_api_of(row);
  if (program.api == Api::aclnn)
    return !golden_api.empty() &&
           contracts::find(with_plain_signs(golden_api), golden_options_of(row)) == nullptr;
  return find_operator(program.operators, Api::aclnn, row.api_name()) == nullptr &&
         (find_operator(program.operators, program.api, row.api_name()) == nullptr ||
          !golden_api.empty());
} catch (const InvalidCase&) {
  return false;  // its row will say so
}

// Lets a plugin's describe hook give the shapes and dtypes that a row lacks. Says whether it did.
bool complete_row(CaseRow& row, Workers& workers) try {
  if (is_enabled(row) != true ||
      (row.cells.contains("tensor_view_shapes") && row.cells.contains("tensor_dtypes")))
    return false;
  CompletionQuery query{std::string(row.api_name())};
  for (const auto& [column, text] : row.unknown_cells)
    query.columns[column] = literal_or_text(text);
  const NamedValues found = workers.complete(query);
  for (const auto& [column, value] : found) row.cells.emplace(column, repr(value));
  return !found.empty();
} catch (const InvalidCase& error) {
  row.defect = error.what();
  return true;
}

void complete_rows(CaseFile& file, Workers& workers, const Options& options) {
  for (CaseRow& row : file.rows) {
    if (!options.user.plugins.empty() && complete_row(row, workers)) file.unknown_columns.clear();
  }
  for (const auto& [column, warning] : file.unknown_columns) {
    options.caller.warn(warning);
    if (options.caller.result != nullptr) options.caller.result->ignored_columns.push_back(column);
  }
}

// It also puts the workers where the first case will run, so that one of them can read the cases.
std::vector<Target> settle_targets(const CaseFile& file, const Program& program, Options& options,
                                   Workers& workers) {
  const bool runs =
      !options.validate && !options.coverage && options.data.mode != DataMode::prepare;
  std::vector<Target> targets;
  // A misspelt target is bad usage, even where nothing runs on it.
  if (runs || (options.targets.origin == "--targets" && !options.coverage))
    targets = choose_targets(file, program, options, workers);
  if (!runs) targets = {{.name = "cpu", .libraries = libraries_of(program, options)}};
  options.targets.are_several = targets.size() > 1;
  if (runs && targets.front().absence_for_others.empty()) {
    workers.on(targets.front());
  } else {
    workers.on_no_target();
  }
  return targets;
}

std::vector<std::string> remarks_on_plugins(const Selection& selection, Workers& workers) {
  std::set<std::string> names;
  for (const SelectedCase& each : selection.cases) names.emplace(each.row->api_name());
  return workers.remarks({{names.begin(), names.end()}});
}

int run_file(const Program& program, Options& options) {
  CaseFile file = read_case_file(options.input, program.api, options.sheet);
  if (options.list) return list_cases(file, options);
  std::vector<std::string> notes = settle_stand_ins(file, program, options);
  std::set<std::string> user_operators;
  for (const CaseRow& row : file.rows) {
    options.reads_in_python = options.reads_in_python || needs_python(row, program, options.user);
    if (find_operator(program.operators, program.api, row.api_name()) == nullptr)
      user_operators.emplace(row.api_name());
  }
  options.runs_in_python = options.runs_in_python || options.reads_in_python;
  for (const std::string& warning : file.warnings) options.caller.warn(warning);
  for (const std::string& warning : settle_dump_folders(file, options))
    options.caller.warn(warning);
  const SupportFile support(options.supports, program.operators,
                            tests_foreign_library(program, options), user_operators);

  Workers workers(program, options);
  std::vector<Target> targets = settle_targets(file, program, options, workers);
  complete_rows(file, workers, options);
  UserSpecs::Origins origins = origins_of(program.api, options.user, &workers);
  origins.learn = std::bind_front(&Workers::learn, &workers);
  const UserSpecs user_specs(std::move(origins));
  options.cases.user_specs = &user_specs;
  Session session(program.operators,
                  {.cases = options.cases, .support = std::bind_front(&SupportFile::of, &support)});
  Selection selection = select_cases(file, session, options);
  if (!options.user.plugins.empty()) {
    for (const std::string& remark : remarks_on_plugins(selection, workers))
      selection.warnings.push_back(notes.emplace_back(remark));
  }
  for (const std::string& warning : selection.warnings) options.caller.warn(warning);
  if (options.coverage) return report_coverage(selection, session);
  if (options.validate) return report_validation(selection, session, options);

  if (options.data.mode == DataMode::prepare) {
    selection.targets = std::move(targets);
    for (SelectedCase& each : selection.cases) each.target = selection.targets.data();
  } else {
    spread_over_targets(selection, std::move(targets), options);
  }
  return run_cases(program, selection, session, options, workers, notes);
}

int act_on(const Program& program, Options& options) {
  if (options.targets.list) return list_targets(program, options);
  if (options.list_operators) return list_operators(program, options);
  if (!options.merged.empty()) return merge_shards(options);
  if (options.filters.earlier_results) go_by_earlier_results(program, options);
  for (const std::string& warning : options.warnings) options.caller.warn(warning);
  return options.graph.file.empty() ? run_file(program, options) : run_graph_file(program, options);
}

int run_command(const Program& program, const std::vector<std::string>& arguments,
                const Caller& caller) {
  const EarlierOutputs earlier(typed_words(runner_flags(program.api), arguments));
  auto options = parse_options(program.api, program.name, arguments);
  if (!options) return 0;
  options->caller = caller;
  const int status = act_on(program, *options);
  if (status <= 1) earlier.discard();
  return status;
}

}  // namespace

int run_program(const Program& program, int argc, const char* const* argv) noexcept try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments == std::vector<std::string>{kWorkerFlag}) return serve_runner(program.operators);
  // A file that outgrows a limit is then an error like a full disk, and not the end of the process.
  std::signal(SIGXFSZ, SIG_IGN);
  return run_command(program, arguments,
                     {std::filesystem::canonical("/proc/self/exe"), is_signalled});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", program.name.c_str(), indented(error.what()).c_str());
  return 2;
}

CommandResult run_in_process(const Program& program, const std::vector<std::string>& arguments,
                             const std::function<bool()>& must_stop) {
  CommandResult result;
  result.exit_status =
      run_command(program, arguments,
                  {library_directory().parent_path() / "bin" / program.name, must_stop, &result});
  return result;
}

}  // namespace opgate
