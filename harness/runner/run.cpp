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

namespace opgate {
namespace {

// What each of several workers may keep between cases. A lone worker keeps all that it needs.
constexpr int64_t kSharedKeptBytes = int64_t{320} << 20;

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

RunFacts run_facts(const Options& options) {
  return {options.cases.api,  options.input.string(), options.target,
          options.cases.seed, options.cases.standard, options.legs};
}

// In bytes of tensor data that take as long. Compiling a graph outweighs most cases' data.
double cost_of(const SelectedCase& each, const Options& options) {
  const bool compiles = std::ranges::count(options.legs, "graph_cst") > 0;
  return each.refusal ? 0 : static_cast<double>(each.bytes) + (compiles ? 1e9 : 2e6);
}

class Run {
 public:
  Run(const Program& program, const Selection& selection, const Options& options)
      : cases_(selection.cases),
        options_(options),
        rerun_(own_executable(), options),
        file_(options.output, run_facts(options), row_indexes()),
        console_(run_facts(options), cases_.size(), total_cost()),
        pool_(make_legs(program, options), worker_settings(), options.lanes,
              options.timeout_seconds) {}

  int execute(std::vector<std::string> notes) {
    while (stop_signal == 0 && (next_ < cases_.size() || !pool_.is_idle())) {
      start_cases();
      if (pool_.is_idle()) continue;
      for (WorkerPool::Finished& finished : pool_.wait())
        record(finished.ticket, std::move(finished.legs));
      console_.tick();
    }
    file_.finish();
    if (stop_signal != 0) {
      notes.push_back(fmt::format("stopped by signal {}, with {} of {} cases done",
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
  std::vector<int> row_indexes() const {
    std::vector<int> indexes;
    indexes.reserve(cases_.size());
    for (const SelectedCase& each : cases_) indexes.push_back(each.row->index);
    return indexes;
  }

  double total_cost() const {
    double total = 0;
    for (const SelectedCase& each : cases_) total += cost_of(each, options_);
    return total;
  }

  WorkerSettings worker_settings() const {
    const int64_t largest = std::ranges::max_element(cases_, {}, &SelectedCase::bytes)->bytes;
    const bool alone = options_.lanes == 1 && options_.legs.size() == 1;
    return {.cases = options_.cases,
            .run = options_.run,
            .kept_bytes = alone ? largest : std::min(largest, kSharedKeptBytes),
            .scratch = scratch_.path()};
  }

  void start_cases() {
    for (; next_ < cases_.size() && pool_.has_free_lane() && stop_signal == 0; ++next_) {
      std::optional<LegResult> unrun = cases_[next_].refusal;
      if (options_.fail_fast && failed_)
        unrun = {.outcome = Outcome::skip,
                 .word = "NOT_RUN",
                 .reason = "an earlier case failed, under --fail-fast"};
      if (unrun) {
        record(next_, std::vector<LegResult>(options_.legs.size(), *unrun));
      } else {
        pool_.start(next_, *cases_[next_].row);
      }
    }
  }

  void record(std::size_t ticket, std::vector<LegResult> legs) {
    const SelectedCase& each = cases_[ticket];
    const CaseResult result{each.row, std::move(legs), rerun_.for_row(*each.row)};
    failed_ = failed_ || fails_run(result.outcome());
    passed_ = passed_ || result.outcome() == Outcome::pass;
    ++recorded_;
    file_.add(result);
    console_.add(result, cost_of(each, options_));
  }

  const std::vector<SelectedCase>& cases_;
  const Options& options_;
  RerunCommands rerun_;
  ScratchFolder scratch_;
  ResultFile file_;
  Console console_;
  WorkerPool pool_;  // last, so that the workers are gone before their folder is

  std::size_t next_ = 0;
  std::size_t recorded_ = 0;
  bool failed_ = false;
  bool passed_ = false;
};

}  // namespace

int run_cases(const Program& program, Selection selection, const Options& options) {
  stop_on_signals();
  std::vector<std::string> notes = settle_stand_ins(selection, options);
  if (selection.disabled > 0)
    notes.push_back(fmt::format("disabled rows, not run: {}", selection.disabled));
  return Run(program, selection, options).execute(std::move(notes));
}

}  // namespace opgate
