#include "harness/workers/errand_worker.h"

#include <poll.h>

#include <cerrno>
#include <nlohmann/json.hpp>

#include "core/errors.h"

namespace opgate {

ErrandWorker::ErrandWorker(std::vector<std::string> command, WorkerSettings settings,
                           double timeout_seconds)
    : command_(std::move(command)),
      settings_(std::move(settings)),
      timeout_seconds_(timeout_seconds) {
  settings_.leg = kErrandLeg;
}

std::optional<Message> ErrandWorker::exchange(const Message& message, double timeout_seconds) {
  process_->channel().send(message);
  pollfd watched{process_->channel().descriptor(), POLLIN, 0};
  const int ready =
      poll(&watched, 1,
           timeout_seconds > 0 ? static_cast<int>(std::min(timeout_seconds * 1000, 2e9)) : -1);
  auto reply = ready > 0 ? process_->channel().receive() : std::nullopt;
  if (reply) return reply;
  end_ = ready < 0 ? "was interrupted" : fmt::format("gave no answer in {:g} s", timeout_seconds);
  if (ready > 0) end_ = describe_end(process_->stop(1));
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
