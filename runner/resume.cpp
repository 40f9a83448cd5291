#include "runner/resume.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "core/errors.h"
#include "core/text.h"
#include "formats/cases/csv.h"
#include "formats/files/file.h"
#include "formats/files/sha256.h"
#include "formats/tensors/names.h"
#include "runner/shards.h"

namespace opgate {
namespace {

// A row with another outcome ran nothing, or little, and is settled anew.
bool is_kept(const Cells& cells) {
  const auto outcome = find_outcome(cells.at("outcome"));
  const bool lacked_target = std::ranges::any_of(cells, [](const auto& cell) {
    return cell.first.ends_with("precision") && cell.second == kAbsentTarget;
  });
  return outcome && !lacked_target && outcome != Outcome::skip && outcome != Outcome::invalid &&
         cells.at("testcase_name") != kAfterLastCase;
}

bool describes(const Cells& cells, const CaseRow& row, Api api) {
  Cells own = input_cells(row, api);
  return own["api_name"] == cells.at("api_name") &&
         std::ranges::all_of(input_columns(api), [&](std::string_view column) {
           return own[std::string(column)] == cells.find(column)->second;
         });
}

// Of the manifests, which hold the data's own checksums, and of the other files' names and sizes.
std::string digest_of_replay_data(const std::vector<std::filesystem::path>& roots) {
  std::string text;
  for (const std::filesystem::path& root : roots) {
    std::set<std::string> lines;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(root, ignored)) {
      const std::string name = entry.path().lexically_relative(root);
      const bool is_manifest = name.ends_with("@manifest.json");
      const auto data = DataName::parse(entry.path().filename().string());
      if (entry.is_regular_file(ignored) &&
          (is_manifest || (data && !data->role.starts_with("output"))))
        lines.insert(fmt::format(
            "{} {}", name,
            is_manifest ? sha256(map_file(entry).view) : std::to_string(entry.file_size(ignored))));
    }
    text += fmt::format("{}\n", fmt::join(lines, " "));
  }
  return sha256(text);
}

}  // namespace

std::string fingerprint_of(std::vector<std::string> libraries, const Options& options) {
  if (!options.graph.file.empty()) libraries.push_back(options.graph.file);
  if (options.supports) libraries.push_back(*options.supports);
  const UserSettings& user = options.user;
  for (const auto* files : {&user.loaded_libraries, &user.imports, &user.plugins}) {
    for (const std::string& name : *files) {
      std::error_code ignored;
      std::set<std::string> found{name};
      for (const auto& entry : std::filesystem::recursive_directory_iterator(
               files == &user.plugins ? name : "", ignored)) {
        if (entry.path().extension() == ".py") found.insert(entry.path());
      }
      libraries.insert(libraries.end(), found.begin(), found.end());
    }
  }
  std::vector<std::string> entries;
  for (const std::filesystem::path file : libraries) {
    if (std::filesystem::is_regular_file(file))
      entries.push_back(file.filename().string() + "=" + sha256(map_file(file).view));
  }
  if (options.data.mode == DataMode::replay)
    entries.push_back("replay data=" + digest_of_replay_data(options.data.roots));
  return inert(fmt::format("{}", fmt::join(entries, "; ")));
}

KeptRows rows_to_keep(const Selection& selection, const Options& options,
                      const std::string& fingerprint, const std::string& rerun_start) {
  namespace fs = std::filesystem;
  std::map<std::size_t, Cells> kept;
  if (!options.resume || !fs::is_regular_file(options.output) || fs::is_empty(options.output))
    return {};
  const std::string file = options.output.string();

  std::map<std::array<std::string, 3>, const SelectedCase*> by_name;
  for (const SelectedCase& each : selection.cases)
    by_name.emplace(std::array{inert(std::string(each.row->name())), inert(each.provider.name),
                               inert(each.target->name)},
                    &each);
  bool ended_badly = false;
  for (Cells& cells : read_result_file(file, options.cases.api)) {
    ended_badly |= cells.at("testcase_name") == kAfterLastCase;
    if (!is_kept(cells)) continue;
    const std::string& name = cells.at("testcase_name");
    if (!cells.at("rerun").starts_with(rerun_start))
      throw UsageError("{}: {} was run with other flags, as in {}; --resume needs the same", file,
                       excerpt(name), cells.at("rerun").substr(0, rerun_start.size() * 2));
    if (cells.at("fingerprint") != fingerprint)
      throw UsageError(
          "{}: the targets, a library, a plugin, the replay data or the file of --supports has "
          "changed since it "
          "was written; run without --resume",
          file);
    const auto selected = by_name.find({name, cells.at("provider"), cells.at("target")});
    if (selected == by_name.end())
      throw UsageError(
          "{}: it holds {} on {}, which this run does not cover; --resume needs the same cases and "
          "targets",
          file, excerpt(name), excerpt(cells.at("target")));
    const SelectedCase& each = *selected->second;
    // A worker that was lost has not said what it loaded.
    const bool was_lost = find_outcome(cells.at("outcome")) >= Outcome::timeout;
    if (!each.refusal && !was_lost && describes(cells, *each.row, options.cases.api))
      kept[each.position] = std::move(cells);
  }
  // Any of its cases may have been the cause.
  if (ended_badly)
    return {.note = "all rows ran again, since the earlier run failed after its last case"};
  return unchanged_rows(options.output, std::move(kept));
}

}  // namespace opgate
