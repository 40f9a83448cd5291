#include "runner/merge.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/errors.h"
#include "core/text.h"
#include "formats/cases/case_cells.h"
#include "formats/cases/csv.h"
#include "formats/results/result_file.h"
#include "reports/console.h"
#include "runner/shards.h"

namespace opgate {
namespace {

class Merger {
 public:
  void add_file(const std::string& file, Api api) {
    std::vector<Cells> records = read_result_file(file, api);
    if (records.empty()) empty_files_.push_back(file);
    std::optional<std::size_t> index;
    for (Cells& cells : records) {
      const auto mark = ShardMark::parse(cells["shard"]);
      if (!mark || !find_outcome(cells["outcome"]))
        throw UsageError("{}: the row {} was not written by a run with --shard", file,
                         excerpt(cells["testcase_name"]));
      require_same_run(file, *mark, cells);
      if (std::exchange(index, mark->shard.index) != mark->shard.index &&
          !files_.emplace(mark->shard.index, file).second)
        throw UsageError("shard {}/{} is doubled, in {} and in {}", mark->shard.index,
                         mark->shard.count, files_[mark->shard.index], file);
      cells.erase("shard");
      if (mark->position == mark->total) {
        problems.push_back(fmt::format("shard {}: {}", mark->shard.index, cells["reason"]));
      } else if (!rows.emplace(mark->position, std::move(cells)).second) {
        throw UsageError("{}: row {} of the run is doubled", file, mark->position + 1);
      }
    }
  }

  // A shard is empty only where there are more shards than rows.
  void require_whole() const {
    if (files_.empty()) throw UsageError("the files to merge hold no row");
    const std::size_t count = first_.shard.count;
    std::vector<std::size_t> missing;
    for (std::size_t index = 1; index <= std::min(count, first_.total) && missing.size() < kListed;
         ++index) {
      if (!files_.contains(index)) missing.push_back(index);
    }
    if (!missing.empty())
      throw UsageError("shard {} of {} is missing{}", fmt::join(missing, ", "), count,
                       empty_files_.empty() ? "" : "; " + empty_files_.front() + " holds no row");
    if (rows.size() < first_.total)
      throw UsageError(
          "a shard is unfinished: {} of the run's {} rows are missing; --resume on the shard that "
          "was stopped runs them",
          first_.total - rows.size(), first_.total);
    if (const std::size_t given = files_.size() + empty_files_.size(); given != count)
      throw UsageError("{} files were given for {} shards, so an empty shard is {}", given, count,
                       given < count ? "missing" : "doubled");
  }

  std::map<std::size_t, Cells> rows;  // by position
  std::vector<std::string> problems;

 private:
  static constexpr std::size_t kListed = 20;

  void require_same_run(const std::string& file, const ShardMark& mark, Cells& cells) {
    if (first_file_.empty()) {
      first_ = mark;
      first_file_ = file;
      first_cells_ = cells;
    }
    const char* difference = nullptr;
    if (mark.run != first_.run || mark.total != first_.total) {
      difference = "cases, flags or versions of opgate";
      if (cells["seed"] != first_cells_["seed"]) difference = "seeds";
      if (cells["fingerprint"] != first_cells_["fingerprint"]) difference = "libraries";
    }
    if (mark.shard.count != first_.shard.count) difference = "numbers of shards";
    if (difference != nullptr)
      throw UsageError("{} is from another run than {}: their {} differ", file, first_file_,
                       difference);
  }

  ShardMark first_;
  std::string first_file_;
  Cells first_cells_;
  std::map<std::size_t, std::string> files_;  // by shard
  std::vector<std::string> empty_files_;
};

}  // namespace

int merge_shards(const Options& options) {
  const Api api = options.cases.api;
  const Reports reports(options.reports);
  Merger merger;
  for (const std::filesystem::path& file : options.merged) merger.add_file(file, api);
  merger.require_whole();

  std::vector<Cells> rows;
  rows.reserve(merger.rows.size());
  for (auto& entry : merger.rows) rows.push_back(std::move(entry.second));
  if (options.reports.any() && std::ranges::any_of(rows, [](const Cells& cells) {
        return result_in(cells).word == kPrepared;
      }))
    throw UsageError(
        "the shards only prepared data, so a report would show passes where nothing was judged");
  write_result_file(options.output, api, rows);

  std::vector<std::string> targets;
  for (const Cells& cells : rows) {
    if (const std::string name = without_inert_mark(cells.at("target"));
        std::ranges::count(targets, name) == 0)
      targets.push_back(name);
  }
  Console console({.targets = targets,
                   .legs = {"the shards"},
                   .setting = fmt::format("merged from {} shards", options.merged.size())},
                  rows.size(), 0, /*show_progress=*/false);
  Tally tally;
  int line = 1;
  for (Cells& cells : rows) {
    const CaseResult result{.name = without_inert_mark(cells["testcase_name"]),
                            .place = fmt::format("{}:{}", options.output.string(), ++line),
                            .provider = {without_inert_mark(cells["provider"])},
                            .is_negative = must_be_refused({.cells = cells}),
                            .legs = {result_in(cells)},
                            .target = without_inert_mark(cells["target"]),
                            .rerun = cells["rerun"]};
    tally.add(result);
    console.add(result, 0);
  }
  RunEnd end{.api = api,
             .problems = merger.problems,
             .exit_status = merger.problems.empty() ? tally.exit_status() : 1};
  std::vector<std::string> notes;
  if (options.reports.any()) notes = reports.write(make_document(rows, end), end);
  notes.push_back("results: " + options.output.string());
  console.summarise(end.problems, notes, /*with_timings=*/false);
  return end.exit_status;
}

}  // namespace opgate
