#include "engine/workers/worker_pool.h"

#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "core/errors.h"
#include "engine/workers/memory_budget.h"

namespace opgate {
namespace {

constexpr int kPollMilliseconds = 100;
// For a worker to end once it was told to, or once its channel has closed.
constexpr double kExitSeconds = 20;
// A worker may take this long to start. A quick one is held to a shorter limit for a case too.
constexpr double kStartSeconds = 300;
constexpr double kQuickStartSeconds = 10;

double start_seconds(bool starts_quickly, double timeout_seconds) {
  return std::clamp(timeout_seconds > 0 ? timeout_seconds : kStartSeconds,
                    starts_quickly ? kQuickStartSeconds : kStartSeconds, kStartSeconds);
}

}  // namespace

WorkerPool::WorkerPool(std::vector<Leg> legs, WorkerSettings settings, PoolSettings pool)
    : legs_(std::move(legs)),
      leg_has_started_(legs_.size()),
      settings_(std::move(settings)),
      pool_(std::move(pool)),
      lanes_(pool_.lanes) {
  for (Lane& lane : lanes_) lane.workers.resize(legs_.size());
}

Device WorkerPool::device() {
  Lane& lane = lanes_.front();
  start_worker(lane);
  while (!lane.worker().ready && device_.absence.empty()) {
    pollfd watched{lane.worker().process->channel().descriptor(), POLLIN, 0};
    const int count = poll(&watched, 1, kPollMilliseconds);
    if (count < 0) throw UsageError("stopped by a signal");
    hear_from(lane, count > 0);
  }
  return device_;
}

void WorkerPool::set_kept_bytes(int64_t bytes) {
  if (std::exchange(settings_.path.kept_bytes, bytes) == bytes && bytes > 0) return;
  for (Lane& lane : lanes_) std::ranges::generate(lane.workers, [] { return Worker(); });
}

bool WorkerPool::has_free_lane() const { return std::ranges::any_of(lanes_, &Lane::is_free); }

bool WorkerPool::is_idle() const { return std::ranges::all_of(lanes_, &Lane::is_free); }

void WorkerPool::start(std::size_t ticket, const Job& job) {
  Lane& lane = *std::ranges::find_if(lanes_, &Lane::is_free);
  lane.job = encode(job);
  lane.progress = {.ticket = ticket};
  send_job(lane);
}

// A new worker gets its settings first, and the case when it has answered.
void WorkerPool::send_job(Lane& lane) {
  Worker& worker = lane.worker();
  lane.watch.lap();
  if (worker.ready) {
    worker.process->channel().send(lane.job);
  } else {
    start_worker(lane);
  }
}

void WorkerPool::start_worker(Lane& lane) {
  Worker& worker = lane.worker();
  lane.watch.lap();
  Process::Environment environment = thread_budget(settings_.run.threads);
  // To be timed fairly, OpenMP's threads wait for work as long as ours do.
  if (settings_.run.bench.is_on) {
    environment.erase("OMP_WAIT_POLICY");
    environment["KMP_BLOCKTIME"] = "1";
  }
  environment["OPGATE_TARGET"] = settings_.path.backend;
  worker.process = std::make_unique<Process>(legs_[lane.leg()].command, environment);
  settings_.leg = legs_[lane.leg()].name;
  settings_.path.device = pool_.devices[(&lane - lanes_.data()) % pool_.devices.size()];
  worker.process->channel().send(encode(settings_));
}

std::vector<WorkerPool::Finished> WorkerPool::wait() {
  std::vector<pollfd> watched;
  watched.reserve(lanes_.size());
  for (Lane& lane : lanes_)
    watched.push_back(
        {!lane.is_free() ? lane.worker().process->channel().descriptor() : -1, POLLIN, 0});
  std::vector<Finished> finished;
  if (poll(watched.data(), watched.size(), kPollMilliseconds) < 0) return finished;  // a signal

  for (std::size_t i = 0; i < lanes_.size(); ++i) {
    Lane& lane = lanes_[i];
    auto result = !lane.is_free() ? hear_from(lane, watched[i].revents != 0) : std::nullopt;
    if (result) result = settle(lane, std::move(*result));
    if (!result) continue;
    lane.progress.legs.push_back(std::move(*result));
    if (lane.leg() < legs_.size()) {
      send_job(lane);
    } else {
      finished.push_back(std::exchange(lane.progress, {}));
      lane.job.clear();
    }
  }
  return finished;
}

std::optional<LegResult> WorkerPool::settle(Lane& lane, LegResult result) {
  const bool quick = legs_[lane.leg()].starts_quickly;
  const bool failed = fails_run(result.outcome);
  Worker& worker = lane.worker();
  const std::vector<std::size_t> history = failed ? worker.history : std::vector<std::size_t>();
  worker.history.push_back(lane.progress.ticket);
  if (result.tainted || (quick && failed)) worker = {};
  if (!pool_.reuses_workers) retire(lane, lane.leg());

  if (auto first = std::exchange(lane.first_try, std::nullopt)) {
    // A worker names each file only once.
    first->loaded.merge(result.loaded);
    result.loaded = first->loaded;
    if (!failed) {
      first->reason +=
          ". A fresh process got it right, so it depends on earlier calls or on chance";
      return first;
    }
    lane.progress.history.clear();
  } else if (quick && !history.empty() && result.outcome != Outcome::timeout) {
    lane.first_try = std::move(result);
    lane.progress.history = history;
    send_job(lane);
    return {};
  }
  return result;
}

std::optional<LegResult> WorkerPool::hear_from(Lane& lane, bool readable) {
  Worker& worker = lane.worker();
  // A child of a dead worker may hold the channel open.
  const bool has_ended = !readable && worker.process->has_ended();
  Channel& channel = worker.process->channel();
  const auto message = readable || has_ended ? channel.try_receive() : std::nullopt;
  const double limit = worker.ready
                           ? pool_.timeout_seconds
                           : start_seconds(legs_[lane.leg()].starts_quickly, pool_.timeout_seconds);
  if (channel.state() == Channel::State::damaged)
    return lose_worker(lane, Outcome::crash, fmt::format("the worker {}", kSentDamage));
  if (!message && !has_ended && channel.state() == Channel::State::open) {
    if (limit == 0 || lane.watch.seconds() < limit) return {};
    return lose_worker(lane, Outcome::timeout,
                       fmt::format("the worker gave no answer in {:g} s{}", limit,
                                   worker.ready ? ", the limit of --proc-timeout" : ""));
  }
  if (!message) {
    const int status =
        worker.process->stop(limit > 0 ? std::min(limit, kExitSeconds) : kExitSeconds);
    LegResult result = lose_worker(lane, Outcome::crash, "the worker " + describe_end(status));
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
      result.reason += fmt::format(", as when memory runs out; {:.1f} GiB are free without it",
                                   static_cast<double>(available_memory()) * 0x1p-30);
      result.was_in_operator = false;
    }
    return result;
  }
  if (!message->empty() && message->front() <= static_cast<uint8_t>(Notice::place)) {
    worker.is_in_operator = message->front() == static_cast<uint8_t>(Notice::entered_operator);
    worker.place.assign(message->begin() + 1, message->end());
    return {};
  }

  Greeting greeting;
  try {
    if (worker.ready) return decode<LegResult>(*message);
    greeting = decode<Greeting>(*message);
  } catch (const std::exception&) {
    return lose_worker(lane, Outcome::crash, fmt::format("the worker {}", kSentDamage));
  }
  device_ = greeting.device;
  if (!device_.absence.empty() && lane.is_free()) return {};
  if (!greeting.problem.empty()) return lose_worker(lane, Outcome::error, greeting.problem);
  worker.ready = true;
  leg_has_started_[lane.leg()] = true;
  if (!lane.is_free()) send_job(lane);
  return {};
}

LegResult WorkerPool::lose_worker(Lane& lane, Outcome outcome, const std::string& reason) {
  if (!leg_has_started_[lane.leg()])
    throw UsageError("the {} leg cannot start: {}", legs_[lane.leg()].name, reason);
  LegResult result{
      .outcome = outcome,
      .word = "FAILURE",
      .reason = lane.worker().place.empty() ? reason : lane.worker().place + ": " + reason,
      .symptom = name_of(outcome),
      .tainted = true,
      .was_in_operator = lane.worker().is_in_operator};
  if (outcome == Outcome::crash) result.word = "PROFILE_CRASH";
  if (outcome == Outcome::timeout) result.word = "TIMEOUT";
  return result;
}

void WorkerPool::retire(Lane& lane, std::size_t leg) {
  const Worker worker = std::exchange(lane.workers[leg], {});
  if (const int status = worker.process ? worker.process->stop(kExitSeconds) : 0; status != 0)
    bad_ends_.push_back(fmt::format("after its last case, a worker of the {} leg {}",
                                    legs_[leg].name, describe_end(status)));
}

std::vector<std::string> WorkerPool::close() {
  for (Lane& lane : lanes_) {
    for (std::size_t leg = 0; leg < legs_.size(); ++leg) retire(lane, leg);
  }
  return std::exchange(bad_ends_, {});
}

}  // namespace opgate
