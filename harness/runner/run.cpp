#include "harness/runner/run.h"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

#include "core/errors.h"
#include "harness/reports/console.h"
#include "harness/reports/result_file.h"
#include "harness/runner/legs.h"
#include "harness/runner/rerun.h"
#include "harness/runner/resume.h"
#include "harness/runner/scheduler.h"
#include "harness/runner/shrinking.h"
#include "harness/workers/memory_budget.h"

namespace opgate {
namespace {

constexpr std::size_t kMaxShrunk = 10;

volatile std::sig_atomic_t stop_signal = 0;

// The run then stops its workers and leaves a whole result file.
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

class ScratchFolder {
 public:
  ScratchFolder() {
    const char* parent = std::getenv("TMPDIR");
    path_ = fmt::format("{}/opgate-XXXXXX", parent != nullptr && *parent != '\0' ? parent : "/tmp");
    if (mkdtemp(path_.data()) == nullptr)
      throw UsageError("cannot make the folder {}: {}; set TMPDIR", path_, std::strerror(errno));
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// A pass of our operator must never be taken for a pass of another package's. Returns notes.
std::vector<std::string> settle_stand_ins(Selection& selection, const Options& options) {
  std::vector<std::string> notes;
  std::map<std::string, bool> importable;
  for (SelectedCase& each : selection.cases) {
    const std::string& package = each.stands_in_for;
    if (package.empty()) continue;
    if (!importable.contains(package)) {
      importable[package] = python_can_import(options.python, package);
      if (!importable[package])
        notes.push_back(
            fmt::format("{0} cannot be imported with {1}, so its cases ran on torch.ops.opgate and "
                        "say nothing of {0}",
                        package, options.python));
    }
    if (!importable[package]) continue;
    each.refusal = {.outcome = Outcome::error,
                    .word = "UNSUPPORTED",
                    .reason = fmt::format("{} is installed, so opgate's own operator does not "
                                          "stand in for {}; name torch.ops.opgate to test ours",
                                          package, each.row->api_name())};
  }
  return notes;
}

// In bytes of tensor data that take as long. Compiling a graph outweighs most cases' data.
double cost_of(const SelectedCase& each, const Options& options) {
  const bool compiles = std::ranges::count(options.legs, "graph_cst") > 0;
  return each.refusal ? 0 : static_cast<double>(each.bytes) + (compiles ? 1e9 : 2e6);
}

class Run {
 public:
  Run(const Program& program, const Selection& selection, const Fitter& fitter,
      const Options& options)
      : cases_(selection.cases),
        fitter_(fitter),
        options_(options),
        rerun_(own_executable(), options),
        fingerprint_(fingerprint_of(libraries_of(program, options), options)),
        kept_(rows_to_keep(selection, options, fingerprint_, rerun_.start())),
        pool_(make_legs(program, options), worker_settings(program), options.lanes,
              options.timeout_seconds),
        on_host_(program.api != Api::aclnn || !tests_foreign_library(program, options)),
        device_(on_host_ ? Device{"cpu"} : pool_.device()),
        memory_bytes_(options.memory_bytes.value_or(available_memory())),
        scheduler_(
            pool_, cases_, options,
            device_.free_bytes > 0 ? std::min(memory_bytes_, device_.free_bytes) : memory_bytes_),
        file_(options.output, facts(), kept_),
        console_(facts(), cases_.size(), total_cost()) {}

  int execute(std::vector<std::string> notes) {
    while (stop_signal == 0 && (next_ < cases_.size() || !scheduler_.is_idle())) {
      start_cases();
      if (scheduler_.is_idle()) continue;
      for (WorkerPool::Finished& finished : scheduler_.wait()) record(std::move(finished));
      console_.tick();
    }
    file_.finish();
    if (options_.resume)
      notes.push_back(fmt::format("rows kept from the earlier run: {}", kept_.size()));
    if (options_.shrink && stop_signal == 0)
      std::ranges::move(
          shrink_failures(to_shrink_, pool_, fitter_, options_, [] { return stop_signal != 0; }),
          std::back_inserter(notes));
    if (stop_signal != 0) {
      notes.push_back(
          fmt::format("stopped by signal {}, with {} of {} cases done; --resume runs the rest",
                      int{stop_signal}, recorded_, cases_.size()));
    } else {
      for (const std::string& problem : pool_.close()) {
        notes.push_back("error: " + problem);
        failed_ = true;
      }
    }
    notes.push_back("results: " + options_.output.string());
    console_.summarise(notes, options_.timings);

    if (stop_signal != 0) return 128 + stop_signal;
    if (failed_) return 1;
    return passed_ ? 0 : 2;
  }

 private:
  RunFacts facts() const {
    return {options_.cases.api,      options_.input.string(), device_.name, options_.cases.seed,
            options_.cases.standard, options_.legs,           fingerprint_};
  }

  double cost(const SelectedCase& each) const {
    return kept_.contains(each.position) ? 0 : cost_of(each, options_);
  }

  double total_cost() const {
    double total = 0;
    for (const SelectedCase& each : cases_) total += cost(each);
    return total;
  }

  WorkerSettings worker_settings(const Program& program) const {
    return {.cases = options_.cases,
            .run = options_.run,
            .path = {.libraries = libraries_of(program, options_), .checks = options_.run.checks},
            .scratch = scratch_.path()};
  }

  // The result of a case that is not to be started.
  std::optional<LegResult> settled(const SelectedCase& each) const {
    if (kept_.contains(each.position)) return kept_result(kept_.at(each.position));
    if (options_.fail_fast && failed_)
      return {{.outcome = Outcome::skip,
               .word = "NOT_RUN",
               .reason = "an earlier case failed, under --fail-fast"}};
    if (each.refusal || !on_host_ || each.bytes <= memory_bytes_) return each.refusal;
    return {
        {.outcome = Outcome::error,
         .word = kOutOfMemory,
         .reason = fmt::format(
             "the tensors take {:.3g} GiB, and only {:.3g} GiB of memory are free (see --memory)",
             static_cast<double>(each.bytes) * 0x1p-30,
             static_cast<double>(memory_bytes_) * 0x1p-30)}};
  }

  void start_cases() {
    for (; next_ < cases_.size() && stop_signal == 0; ++next_) {
      if (!pool_.has_free_lane()) return;
      if (const auto result = settled(cases_[next_])) {
        record({.ticket = next_, .legs = std::vector(options_.legs.size(), *result)});
      } else if (scheduler_.can_start(next_)) {
        scheduler_.start(next_);
      } else {
        return;
      }
    }
  }

  void record(WorkerPool::Finished finished) {
    const SelectedCase& each = cases_[finished.ticket];
    std::vector<const CaseRow*> history;
    history.reserve(finished.history.size());
    for (const std::size_t ticket : finished.history) history.push_back(cases_[ticket].row);
    const CaseResult result{each.row, std::move(finished.legs), rerun_.for_row(*each.row, history),
                            each.is_probe};
    const Outcome outcome = result.outcome();
    failed_ = failed_ || fails_run(outcome);
    passed_ = passed_ || outcome == Outcome::pass;
    ++recorded_;
    if (!kept_.contains(each.position)) file_.add(each.position, result);
    console_.add(result, cost(each));

    // Each try at a smaller hang would take the whole time limit.
    const std::string& symptom =
        std::ranges::find(result.legs, outcome, &LegResult::outcome)->symptom;
    if (fails_run(outcome) && outcome != Outcome::timeout && !symptom.empty() && history.empty() &&
        to_shrink_.size() < kMaxShrunk &&
        symptoms_.insert(each.is_probe ? symptom : std::string(each.row->name())).second)
      to_shrink_.push_back(each.row);
  }

  const std::vector<SelectedCase>& cases_;
  const Fitter& fitter_;
  const Options& options_;
  RerunCommands rerun_;
  std::string fingerprint_;
  std::map<std::size_t, Cells> kept_;
  ScratchFolder scratch_;
  WorkerPool pool_;  // after the folder, so that the workers are gone before it is
  bool on_host_;
  Device device_;
  int64_t memory_bytes_;
  Scheduler scheduler_;
  ResultFile file_;
  Console console_;

  std::size_t next_ = 0;
  std::size_t recorded_ = 0;
  bool failed_ = false;
  bool passed_ = false;
  std::vector<const CaseRow*> to_shrink_;
  std::set<std::string> symptoms_;
};

}  // namespace

int run_cases(const Program& program, Selection& selection, const Fitter& fitter,
              const Options& options) {
  stop_on_signals();
  std::vector<std::string> notes = settle_stand_ins(selection, options);
  if (selection.disabled > 0)
    notes.push_back(fmt::format("disabled rows, not run: {}", selection.disabled));
  if (!selection.probes.empty())
    notes.push_back(fmt::format("{} of the {} rows are probes", selection.probes.size(),
                                selection.cases.size()));
  return Run(program, selection, fitter, options).execute(std::move(notes));
}

}  // namespace opgate
