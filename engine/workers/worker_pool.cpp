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

void WorkerPool::follow(PoolPlan plan) {
  if (plan == plan_) return;
  plan_ = std::move(plan);
  leg_has_started_.assign(plan_.kinds.size(), false);
  lanes_ = std::vector<Lane>(plan_.lanes);
  stop_workers();
}

void WorkerPool::stop_workers() {
  for (Lane& lane : lanes_) lane.workers = std::vector<Worker>(plan_.kinds.size());
}

WorkerPool::Lane& WorkerPool::free_lane() {
  const auto lane = std::ranges::find_if(lanes_, &Lane::is_free);
  if (lane == lanes_.end()) throw std::logic_error("no lane of the pool is free");
  return *lane;
}

Device WorkerPool::device() {
  if (Lane& lane = free_lane(); !lane.worker().ready) await(lane);
  return device_;
}

Message WorkerPool::ask(const Message& question) {
  Lane& lane = free_lane();
  lane.request = encode(Request(Question{question}));
  Reply reply = await(lane);
  if (const auto* loss = std::get_if<LegResult>(&reply)) throw WorkerLost(loss->reason);
  return std::move(std::get<Answer>(reply).content);
}

Reply WorkerPool::await(Lane& lane) {
  const auto must_stop = [&] { return must_stop_ && must_stop_(); };
  if (!must_stop()) send_request(lane);
  std::optional<Reply> reply;
  while (!reply && !must_stop()) {
    pollfd watched{lane.worker().process->channel().descriptor(), POLLIN, 0};
    const int count = poll(&watched, 1, kPollMilliseconds);
    reply = hear_from(lane, count > 0);
  }
  if (!reply) reply = LegResult{.reason = "the worker was interrupted"};
  lane.request.clear();
  if (!lane.worker().ready || std::holds_alternative<LegResult>(*reply)) lane.worker() = {};
  return std::move(*reply);
}

bool WorkerPool::has_free_lane() const { return std::ranges::any_of(lanes_, &Lane::is_free); }

bool WorkerPool::is_idle() const { return std::ranges::all_of(lanes_, &Lane::is_free); }

void WorkerPool::start(std::size_t ticket, const RunRequest& request) {
  Lane& lane = free_lane();
  lane.request = encode(Request(request));
  lane.progress = {.ticket = ticket};
  send_request(lane);
}

// A new worker gets its setup first, and the request when it has answered.
void WorkerPool::send_request(Lane& lane) {
  Worker& worker = lane.worker();
  lane.watch.lap();
  if (worker.ready) {
    worker.process->channel().send(lane.request);
    return;
  }
  const WorkerKind& kind = plan_.kinds[lane.leg()];
  worker.process = std::make_unique<Process>(kind.command, plan_.environment);
  worker.process->channel().send(
      encode(Start{kind.setup, plan_.devices[(&lane - lanes_.data()) % plan_.devices.size()]}));
}

std::vector<Finished> WorkerPool::wait() {
  std::vector<pollfd> watched;
  watched.reserve(lanes_.size());
  for (Lane& lane : lanes_)
    watched.push_back(
        {!lane.is_free() ? lane.worker().process->channel().descriptor() : -1, POLLIN, 0});
  std::vector<Finished> finished;
  if (poll(watched.data(), watched.size(), kPollMilliseconds) < 0) return finished;  // a signal

  for (std::size_t i = 0; i < lanes_.size(); ++i) {
    Lane& lane = lanes_[i];
    auto reply = !lane.is_free() ? hear_from(lane, watched[i].revents != 0) : std::nullopt;
    auto result = reply ? settle(lane, std::get<LegResult>(std::move(*reply))) : std::nullopt;
    if (!result) continue;
    lane.progress.legs.push_back(std::move(*result));
    if (lane.leg() < plan_.kinds.size()) {
      send_request(lane);
    } else {
      finished.push_back(std::exchange(lane.progress, {}));
      lane.request.clear();
    }
  }
  return finished;
}

std::optional<LegResult> WorkerPool::settle(Lane& lane, LegResult result) {
  const bool quick = plan_.kinds[lane.leg()].starts_quickly;
  const bool failed = fails_run(result.outcome);
  Worker& worker = lane.worker();
  const std::vector<std::size_t> history = failed ? worker.history : std::vector<std::size_t>();
  worker.history.push_back(lane.progress.ticket);
  if (result.tainted || (quick && failed)) worker = {};
  if (!plan_.reuses_workers) retire(lane, lane.leg());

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
    send_request(lane);
    return {};
  }
  return result;
}

std::optional<Reply> WorkerPool::hear_from(Lane& lane, bool readable) {
  Worker& worker = lane.worker();
  // A child of a dead worker may hold the channel open.
  const bool has_ended = !readable && worker.process->has_ended();
  Channel& channel = worker.process->channel();
  const auto message = readable || has_ended ? channel.try_receive() : std::nullopt;
  const double limit =
      worker.ready ? plan_.timeout_seconds
                   : start_seconds(plan_.kinds[lane.leg()].starts_quickly, plan_.timeout_seconds);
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
  Reply reply;
  try {
    reply = decode<Reply>(*message);
  } catch (const std::exception&) {
    return lose_worker(lane, Outcome::crash, fmt::format("the worker {}", kSentDamage));
  }
  if (const auto* greeting = std::get_if<Greeting>(&reply)) return greet(lane, *greeting);
  if (!std::holds_alternative<Notice>(reply)) return reply;
  worker.notice = std::get<Notice>(reply);
  return {};
}

std::optional<Reply> WorkerPool::greet(Lane& lane, const Greeting& greeting) {
  device_ = greeting.device;
  if (!device_.absence.empty() && lane.is_free()) return greeting;
  if (!greeting.problem.empty()) return lose_worker(lane, Outcome::error, greeting.problem);
  lane.worker().ready = true;
  leg_has_started_[lane.leg()] = true;
  if (lane.is_free()) return greeting;
  send_request(lane);
  return {};
}

LegResult WorkerPool::lose_worker(Lane& lane, Outcome outcome, const std::string& reason) {
  if (!leg_has_started_[lane.leg()])
    throw UsageError("the {} leg cannot start: {}", plan_.kinds[lane.leg()].leg, reason);
  LegResult result{.outcome = outcome,
                   .word = "FAILURE",
                   .reason = lane.worker().notice.place.empty()
                                 ? reason
                                 : lane.worker().notice.place + ": " + reason,
                   .symptom = name_of(outcome),
                   .tainted = true,
                   .was_in_operator = lane.worker().notice.is_in_operator};
  if (outcome == Outcome::crash) result.word = "PROFILE_CRASH";
  if (outcome == Outcome::timeout) result.word = "TIMEOUT";
  return result;
}

void WorkerPool::retire(Lane& lane, std::size_t leg) {
  const Worker worker = std::exchange(lane.workers[leg], {});
  if (const int status = worker.process ? worker.process->stop(kExitSeconds) : 0; status != 0)
    bad_ends_.push_back(fmt::format("after its last case, a worker of the {} leg {}",
                                    plan_.kinds[leg].leg, describe_end(status)));
}

std::vector<std::string> WorkerPool::close() {
  for (Lane& lane : lanes_) {
    for (std::size_t leg = 0; leg < plan_.kinds.size(); ++leg) retire(lane, leg);
  }
  return std::exchange(bad_ends_, {});
}

}  // namespace opgate
