#include "runner/run.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/errors.h"
#include "core/text.h"
#include "engine/workers/memory_budget.h"
#include "engine/workers/scheduler.h"
#include "formats/cases/case_cells.h"
#include "formats/cases/header.h"
#include "formats/results/result_file.h"
#include "reports/console.h"
#include "reports/progress_file.h"
#include "runner/load_log.h"
#include "runner/rerun.h"
#include "runner/resume.h"
#include "runner/shards.h"
#include "runner/shrinking.h"
#include "runner/survey.h"
#include "runner/workers.h"

namespace opgate {
namespace {

volatile std::sig_atomic_t stop_signal = 0;

void stop_on_signals() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { stop_signal = signal; };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    struct sigaction before{};
    sigaction(signal, nullptr, &before);
    if (before.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);  // as under nohup
  }
  std::signal(SIGCHLD, SIG_DFL);  // if it came ignored, a worker's exit status would be lost
}

void note_differences(const Case& probe, std::vector<LegResult>& legs) {
  for (LegResult& leg : legs) {
    if (!fails_run(leg.outcome)) continue;
    const auto model = decode<learning::Model>(*probe.learnt);
    const std::string label = probe.name.substr(probe.name.rfind(kProbeMark) + 1);
    const learning::Departure departure =
        departure_named(model, label).value_or(learning::Departure());
    const std::string word = label.substr(label.rfind('+') + 1);
    leg.reason += fmt::format(
        ". Unlike in its case, {}. If the operator is never called so, --skip-probes={} leaves it "
        "out",
        differences_of(model, departure), word.substr(0, word.find('=')));
  }
}

class Run {
 public:
  Run(const Program& program, Selection& selection, Session& session, const Options& options,
      Workers& workers, std::string fingerprint, std::optional<ShardMark> shard)
      : program_(program),
        cases_(selection.cases),
        targets_(selection.targets),
        session_(session),
        options_(options),
        workers_(workers),
        shard_(std::move(shard)),
        reports_(options.reports),
        rerun_(options),
        fingerprint_(std::move(fingerprint)),
        facts_(facts()),
        kept_(marked(rows_to_keep(selection, options, fingerprint_, rerun_.start()))),
        memory_bytes_(options.memory_bytes.value_or(available_memory())),
        progress_(options.progress, cases_.size()),
        file_(options.output, options.cases.api, kept_.rows, options.append),
        loaded_(options.append ? "" : options.output, kept_.log),
        shrinker_(session, options) {
    if (options.caller.result == nullptr)
      console_.emplace(facts_, cases_.size(), total_cost(), options.show_progress);
    loaded_.add_files(Headers(options.user.headers).files());
  }

  int execute(std::vector<std::string> notes) {
    while (!must_stop() && next_ < cases_.size()) run_target(*cases_[next_].target);
    progress_.update(recorded_);
    file_.finish();
    std::ranges::move(notes_on_data(), std::back_inserter(notes));
    std::ranges::move(shrinker_.finish(), std::back_inserter(notes));

    RunEnd end = close();
    if (options_.reports.any())
      std::ranges::move(reports_.write(make_document(file_.rows(), end), end),
                        std::back_inserter(notes));
    notes.push_back("results: " + options_.output.string());
    if (console_) {
      console_->summarise(end.problems, notes, options_.timings);
    } else {
      options_.caller.result->cases = cases_in(file_.rows(), end.api).dump();
      options_.caller.result->problems = end.problems;
    }
    return end.exit_status;
  }

 private:
  bool must_stop() const { return options_.caller.must_stop(); }
  bool prepares() const { return options_.data.mode == DataMode::prepare; }
  // Our own targets, and a stack that does not name its device, are of no series.
  static bool knows_soc(const Target& target) {
    return target.kind == Target::Kind::foreign_stack && target.name != "foreign";
  }

  RunFacts facts() const {
    RunFacts facts{.api = options_.cases.api,
                   .seed = options_.cases.seed,
                   .legs = leg_names(options_),
                   .fingerprint = fingerprint_};
    for (const Target& target : targets_) facts.targets.push_back(target.name);
    facts.setting = options_.data.mode == DataMode::replay ? "replayed data"
                                                           : fmt::format("seed {}", facts.seed);
    if (!prepares())
      facts.setting =
          fmt::format("{}, target{} {}, {}", name_of(options_.cases.standard),
                      targets_.size() > 1 ? "s" : "", fmt::join(facts.targets, " "), facts.setting);
    return facts;
  }

  MemoryPlan memory_plan(const Target& target) const {
    constexpr int64_t kNativeBytes = int64_t{16} << 20;
    constexpr int64_t kTorchBytes = int64_t{512} << 20;
    const int64_t on_devices = target.device.free_bytes * std::ssize(options_.pool.devices);
    return {.budget = on_devices > 0 ? std::min(memory_bytes_, on_devices) : memory_bytes_,
            .largest_job = std::ranges::max_element(cases_, {}, &SelectedCase::bytes)->bytes,
            .per_worker = options_.cases.api == Api::aclnn ? kNativeBytes : kTorchBytes,
            // Compiled code may work on a copy of what it updates.
            .copies = is_compiled(options_.legs.back()) ? 2 : 1};
  }

  // One target's workers are gone before the next one's start, so each has all the memory.
  void run_target(const Target& target) {
    if (prepares()) {
      next_job(target);
      return;
    }
    WorkerPool& pool = workers_.on(target);
    session_.use(std::make_unique<Scheduler>(pool, memory_plan(target)));
    session_.run({.next = [&] { return next_job(target); },
                  .finish =
                      [&](Finished finished) {
                        dump_for_worker(
                            cases_[finished.ticket],
                            *std::ranges::max_element(finished.legs, {}, &LegResult::outcome));
                        record(std::move(finished));
                      },
                  .must_stop =
                      [&] {
                        if (console_) console_->tick();
                        progress_.update(recorded_);
                        return must_stop();
                      }});
    if (options_.shrink && !must_stop()) shrinker_.reduce(target.name);
    if (!must_stop()) std::ranges::move(pool.close(), std::back_inserter(bad_ends_));
  }

  std::string mark_for(std::size_t position) const {
    if (!shard_) return "";
    ShardMark mark = *shard_;
    mark.position = position;
    return mark.text();
  }

  KeptRows marked(KeptRows kept) const {
    for (auto& [position, cells] : kept.rows) cells["shard"] = mark_for(position);
    return kept;
  }

  double cost(const SelectedCase& each) const {
    return kept_.rows.contains(each.position) ? 0 : static_cast<double>(cost_of(each, options_));
  }

  double total_cost() const {
    double total = 0;
    for (const SelectedCase& each : cases_) total += cost(each);
    return total;
  }

  std::optional<LegResult> why_not_there(const SelectedCase& each) const {
    const Target& target = *each.target;
    if (auto skip = target.exclusion_of(*each.row)) return skip;
    if (knows_soc(target) && !options_.ignore_soc_series && !suits_soc(*each.row, target.name))
      return {
          {.outcome = Outcome::skip,
           .word = "UNSUPPORTED",
           .reason = fmt::format("soc_series is {}, and the device is {}; see --ignore-soc-series",
                                 excerpt(each.row->cell("soc_series")), target.name)}};
    const std::string& absence =
        runs_own_kernel(*each.row, program_, options_) ? target.absence : target.absence_for_others;
    if (absence.empty()) return {};
    const bool required = options_.targets.required;
    return {{.outcome = required ? Outcome::error : Outcome::skip,
             .word = kAbsentTarget,
             .reason = fmt::format("the target {} is {}absent: {}", target.name,
                                   required ? "required, and " : "", absence)}};
  }

  // The result of a case that is not to be started. It is asked once for each.
  std::optional<LegResult> settle(SelectedCase& each) const {
    if (kept_.rows.contains(each.position)) return result_in(kept_.rows.at(each.position));
    if (options_.fail_fast && tally_.has_failed())
      return {{.outcome = Outcome::skip, .word = "NOT_RUN", .reason = kNotRunReason}};
    if (auto result = each.refusal || prepares() ? std::nullopt : why_not_there(each))
      return result;
    attach_stored_data(each, session_, options_);
    if (each.refusal) return each.refusal;
    if (prepares() || (options_.data.mode == DataMode::store && !each.is_probe())) {
      if (LegResult result = write_data({each.to_case(session_), options_.data.prepared,
                                         Manifest::describe(*each.row, options_.cases.api)});
          prepares() || fails_run(result.outcome))
        return result;
    }
    if (!each.target->is_on_host() || each.bytes <= memory_bytes_) return {};
    return {
        {.outcome = Outcome::error,
         .word = kOutOfMemory,
         .reason = fmt::format(
             "the tensors take {:.3g} GiB, and only {:.3g} GiB of memory are free (see --memory)",
             static_cast<double>(each.bytes) * 0x1p-30,
             static_cast<double>(memory_bytes_) * 0x1p-30)}};
  }

  LegResult write_data(const WriteRequest& request) const {
    return options_.reads_in_python
               ? workers_.write(request)
               : write_case_data(request, session_.domain().registry(), options_.cases,
                                 options_.run.threads * options_.pool.lanes);
  }

  // Records the cases that are not to be started, up to one that is.
  std::optional<Job> next_job(const Target& target) {
    while (next_ < cases_.size() && cases_[next_].target == &target && !must_stop()) {
      const std::size_t ticket = next_++;
      SelectedCase& each = cases_[ticket];
      const auto result = settle(each);
      if (!result)
        return {{ticket, each.to_case(session_), each.bytes,
                 each.row->cells.contains("known_failing_targets")}};
      record({.ticket = ticket, .legs = std::vector(options_.legs.size(), *result)});
    }
    return {};
  }

  // A worker that was lost, or whose call was refused, has dumped nothing.
  void dump_for_worker(const SelectedCase& each, LegResult& result) const {
    if (!options_.data.dump.any() || result.outcome < Outcome::error) return;
    const LegResult dumped =
        write_data({each.to_case(session_), dumps_for(options_, *each.target)});
    if (fails_run(dumped.outcome) && !result.reason.ends_with(dumped.reason))
      result.reason += ". " + dumped.reason;
  }

  void record(Finished finished) {
    const SelectedCase& each = cases_[finished.ticket];
    std::vector<const CaseRow*> history;
    history.reserve(finished.history.size());
    for (const std::size_t ticket : finished.history) history.push_back(cases_[ticket].row);
    if (!prepares()) each.target->apply_known_failure(*each.row, each.is_probe(), finished.legs);
    if (each.probe && each.probe->learnt) note_differences(*each.probe, finished.legs);
    const CaseResult result{
        .name = std::string(each.row->name()),
        .place = each.row->place(),
        .provider = each.provider,
        .is_negative = must_be_refused(*each.row),
        .legs = std::move(finished.legs),
        .target = each.target->name,
        .rerun = rerun_.for_row(*each.row, each.provider, *each.target, history),
        .is_probe = each.is_probe(),
        .stored_seed = each.data.seed,
        .shard = mark_for(each.position)};
    tally_.add(result);
    if (result.outcome() != Outcome::skip) reached_.insert(each.target);
    ++recorded_;
    if (!kept_.rows.contains(each.position)) {
      const Cells cells = result_cells(*each.row, result, facts_);
      for (const LegResult& leg : result.legs) loaded_.add_stamps(leg.loaded);
      loaded_.add_files(each.data.files.paths());
      loaded_.add_row(cells);
      file_.add(each.position, cells);
    }
    if (console_) console_->add(result, cost(each));
    progress_.update(recorded_);
    if (history.empty()) shrinker_.consider(each, result);
  }

  std::vector<std::string> notes_on_data() const {
    std::vector<std::string> notes;
    if (options_.resume)
      notes.push_back(fmt::format("rows kept from the earlier run: {}", kept_.rows.size()));
    if (!kept_.note.empty()) notes.push_back(kept_.note);
    if (!knows_soc(targets_.front()) && std::ranges::any_of(cases_, [](const SelectedCase& each) {
          return !suits_soc(*each.row, "");
        }))
      notes.push_back(fmt::format("soc_series is not acted on: the target {} is of no series",
                                  targets_.front().name));
    const auto stored = std::ranges::count_if(
        cases_, [](const SelectedCase& each) { return !each.data.files.empty(); });
    const auto verified = std::ranges::count_if(
        cases_, [](const SelectedCase& each) { return each.data.seed.has_value(); });
    if (stored > 0)
      notes.push_back(fmt::format(
          "cases with data from files: {}, of which a manifest vouches for {}", stored, verified));
    if (!options_.data.prepared.root.empty())
      notes.push_back("data for replay: " + options_.data.prepared.root);
    const DumpSettings& dump = options_.data.dump;
    if (dump.any() && dump.format != DumpFormat::print && std::filesystem::exists(dump.root))
      notes.push_back("dumps: " + dump.root);
    return notes;
  }

  RunEnd close() {
    RunEnd end{
        .api = options_.cases.api, .input = options_.input, .exit_status = tally_.exit_status()};
    if (must_stop()) {
      const int signal = stop_signal != 0 ? int{stop_signal} : SIGINT;
      end.problems = {
          fmt::format("stopped by signal {}, with {} of {} cases done; --resume runs the rest",
                      signal, recorded_, cases_.size())};
      end.exit_status = 128 + signal;
      return end;
    }
    end.problems = bad_ends_;
    for (const Target& target : targets_) {
      if (options_.targets.required && !shard_ && !prepares() && end.exit_status == 0 &&
          !reached_.contains(&target))
        end.problems.push_back(
            fmt::format("the target {} is required, and no case ran on it", target.name));
    }
    // Whether any case was judged is for --merge to say.
    if (shard_ && !tally_.has_failed()) end.exit_status = 0;
    if (end.problems.empty()) return end;
    end.exit_status = 1;
    // Without this row, the result file would be green.
    const std::size_t last = shard_ ? shard_->total : cases_.size();
    if (shard_ || !bad_ends_.empty())
      file_.add(last, {{"testcase_name", kAfterLastCase},
                       {"precision_status", "FAIL"},
                       {"outcome", name_of(Outcome::crash)},
                       {"reason", end.problems.front()},
                       {"shard", mark_for(last)},
                       {"is_enabled", "False"}});
    return end;
  }

  const Program& program_;
  std::vector<SelectedCase>& cases_;
  const std::vector<Target>& targets_;
  Session& session_;
  const Options& options_;
  Workers& workers_;
  std::optional<ShardMark> shard_;
  Reports reports_;
  RerunCommands rerun_;
  std::string fingerprint_;
  RunFacts facts_;
  KeptRows kept_;
  int64_t memory_bytes_;
  ProgressFile progress_;
  ResultFile file_;
  LoadLog loaded_;
  std::optional<Console> console_;
  Shrinker shrinker_;

  std::size_t next_ = 0;
  std::size_t recorded_ = 0;
  Tally tally_;
  std::set<const Target*> reached_;
  std::vector<std::string> bad_ends_;
};

}  // namespace

bool is_signalled() { return stop_signal != 0; }

int run_cases(const Program& program, Selection& selection, Session& session,
              const Options& options, Workers& workers, std::vector<std::string> notes) {
  if (options.caller.result == nullptr) stop_on_signals();
  if (selection.disabled > 0)
    notes.push_back(fmt::format("disabled rows, not run: {}", selection.disabled));
  if (const auto probes = std::ranges::count_if(selection.cases, &SelectedCase::is_probe);
      probes > 0)
    notes.push_back(fmt::format("{} of the {} rows are probes", probes, selection.cases.size()));
  std::vector<std::string> libraries;
  for (const Target& target : selection.targets) {
    for (const std::string& file : target.libraries) {
      if (std::ranges::count(libraries, file) == 0) libraries.push_back(file);
    }
  }
  std::string fingerprint = fingerprint_of(std::move(libraries), options);
  std::optional<ShardMark> shard;
  if (options.shard) {
    shard = take_shard(selection, *options.shard, options, fingerprint);
    notes.push_back(fmt::format("shard {}/{} has {} of the {} rows", options.shard->index,
                                options.shard->count, selection.cases.size(), shard->total));
  }

  return Run(program, selection, session, options, workers, std::move(fingerprint),
             std::move(shard))
      .execute(std::move(notes));
}

}  // namespace opgate
