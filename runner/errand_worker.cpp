#include "runner/errand_worker.h"

#include <nlohmann/json.hpp>

#include "core/errors.h"
#include "core/stopwatch.h"

namespace opgate {

ErrandWorker::ErrandWorker(std::vector<std::string> command, WorkerSettings settings,
                           double timeout_seconds)
    : command_(std::move(command)),
      settings_(std::move(settings)),
      timeout_seconds_(timeout_seconds) {
  settings_.leg = kErrandLeg;
}

std::optional<Message> ErrandWorker::exchange(const Message& message, double timeout_seconds) {
  Channel& channel = process_->channel();
  channel.send(message);
  const Stopwatch watch;
  if (auto reply = channel.receive(timeout_seconds)) return reply;
  const bool is_late = timeout_seconds > 0 && watch.seconds() > timeout_seconds - 0.01;
  end_ = is_late ? fmt::format("gave no answer in {:g} s", timeout_seconds) : "was interrupted";
  if (channel.state() == Channel::State::gone) end_ = describe_end(process_->stop(1));
  if (channel.state() == Channel::State::damaged) end_ = kSentDamage;
  process_.reset();
  return {};
}

LegResult ErrandWorker::run(const Errand& errand) {
  constexpr double kPatienceAtStart = 300;
  if (!process_) {
    process_ = std::make_unique<Process>(command_, thread_budget(settings_.run.threads));
    const auto greeting = exchange(encode(settings_), kPatienceAtStart);
    const std::string problem = greeting ? decode<Greeting>(*greeting).problem : "it " + end_;
    if (!problem.empty())
      throw UsageError("the Python worker, {}, cannot start: {}", command_.front(), problem);
  }
  if (const auto reply = exchange(encode(errand), timeout_seconds_))
    return decode<LegResult>(*reply);
  return {
      .outcome = Outcome::crash, .word = "PROFILE_CRASH", .reason = "the Python worker " + end_};
}

std::string ErrandWorker::ask(const std::string& question) {
  const LegResult result = run({.question = question});
  if (result.outcome == Outcome::pass) return result.reason;
  return nlohmann::json{{"problem", "invalid"}, {"word", "API_PARSE_FAIL"}, {"text", result.reason}}
      .dump();
}

}  // namespace opgate
