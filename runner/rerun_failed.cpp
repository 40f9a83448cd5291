#include "runner/rerun_failed.h"

#include <algorithm>

#include "core/text.h"
#include "formats/cases/table.h"
#include "formats/cases/target_cells.h"
#include "formats/files/file.h"
#include "runner/flags.h"
#include "runner/rerun.h"
#include "runner/shards.h"

namespace opgate {
namespace {

std::string cell_of(const Table& table, const CsvRecord& record, std::string_view column) {
  const std::size_t place =
      std::ranges::find(table.header.cells, column) - table.header.cells.begin();
  return place < std::min(record.cells.size(), table.header.cells.size())
             ? without_inert_mark(record.cells[place])
             : "";
}

// What a command says after the program and the case file, which may both have moved.
std::string_view flags_in(std::string_view command) {
  command = command.substr(0, command.rfind(" -o "));
  const std::size_t first = std::min(command.find(" --"), command.find(" '--"));
  return first == std::string_view::npos ? "" : command.substr(first + 1);
}

void compare_flags(const std::string& command, const std::string& file, const Program& program,
                   Options& options) {
  const std::string_view earlier = flags_in(command);
  if (options.libraries.empty() && earlier.find("--lib=") != std::string_view::npos)
    throw UsageError(
        "{}: those cases failed with {}; name the library with --lib, or opgate's own {} would run "
        "in its place",
        file, earlier, program.library);
  if (options.user.providers.empty() && command.find("--provider=") != std::string::npos)
    throw UsageError(
        "{}: those cases failed on a provider; name it with --provider, or another implementation "
        "would run in its place",
        file);
  if (!command.empty() && earlier != flags_in(RerunCommands(options).start()))
    options.warnings.push_back(fmt::format("{}: those cases failed with other flags: {}", file,
                                           earlier.empty() ? "none" : earlier));
}

// A pass on another target says nothing of the failure.
void follow_targets(const std::set<std::string>& failed, const std::string& file,
                    Options& options) {
  TargetChoice& choice = options.targets;
  if (choice.origin != "--targets" && !choice.is_torch_device &&
      std::ranges::all_of(failed, is_own_target)) {
    choice.names.assign(failed.begin(), failed.end());
    choice.origin = file;
    choice.required = choice.required || choice.names != std::vector<std::string>{"cpu"};
  }
  for (const std::string& target : failed) {
    const auto is_named = [&](const std::string& name) {
      return lower_case(name) == target || lower_case(name) == "all";
    };
    if (!choice.names.empty() && is_own_target(target) &&
        std::ranges::none_of(choice.names, is_named))
      options.warnings.push_back(
          fmt::format("{}: cases failed on {}, which this run leaves out", file, target));
  }
}

}  // namespace

void go_by_earlier_results(const Program& program, Options& options) {
  const std::string file = options.filters.earlier_results.value_or("");
  const Table table =
      std::move(read_tables(map_file(file).view, file, {}, options.warnings).front());
  if (std::ranges::count(table.header.cells, "precision_status") == 0 ||
      std::ranges::count(table.header.cells, "testcase_name") == 0)
    throw UsageError("{}: it lacks precision_status or testcase_name, so it is no result file",
                     file);

  std::set<std::string> seeds;
  std::set<std::string> targets;
  std::string command;
  for (const CsvRecord& record : table.records) {
    // TTK may put a reason word in place of FAIL. What --fail-fast left out has not passed either.
    const std::string status = cell_of(table, record, "precision_status");
    const bool left_out = cell_of(table, record, "reason") == kNotRunReason;
    const std::string name = cell_of(table, record, "testcase_name");
    options.filters.earlier_names.insert(name);
    if (status == "PASS" || (status == "SKIP" && !left_out) || name == kAfterLastCase) continue;
    if (options.filters.failed_names.empty() || options.filters.failed_names.back() != name)
      options.filters.failed_names.push_back(name);
    seeds.insert(cell_of(table, record, "seed"));
    targets.insert(cell_of(table, record, "target"));
    if (std::string own = cell_of(table, record, "rerun"); !own.empty()) command = std::move(own);
    if (cell_of(table, record, "reason").find("depends on earlier calls") != std::string::npos)
      options.warnings.push_back(fmt::format(
          "{} failed only after other cases; its rerun command has them, and this run does not",
          name));
  }
  if (options.filters.failed_names.empty())
    throw UsageError("{}: no row has failed, so there is no case to run", file);

  if (seeds.size() > 1 && !options.seed_given)
    options.warnings.push_back(fmt::format(
        "{}: those cases failed on several seeds, and this run has seed 0; see --seed", file));
  if (const std::string& seed = *seeds.begin();
      !options.seed_given && seeds.size() == 1 && !seed.empty() && seed != "0") {
    options.cases.seed = parse_number<uint64_t>(file + ": seed", seed, 0, UINT64_MAX);
    options.deciding_flags.insert(options.deciding_flags.begin() + (options.sheet ? 1 : 0),
                                  "--seed=" + seed);
  }
  compare_flags(command, file, program, options);
  follow_targets(targets, file, options);
}

}  // namespace opgate
