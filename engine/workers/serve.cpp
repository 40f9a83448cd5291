#include "engine/workers/serve.h"

#include <fcntl.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "engine/workers/process.h"

namespace opgate {
namespace {

std::optional<Message> next_message(Channel& channel) {
  std::optional<Message> message;
  while (!message && channel.state() == Channel::State::open) message = channel.receive(0);
  return message;
}

}  // namespace

int serve(const std::function<std::unique_ptr<Service>(const Start&)>& start) noexcept try {
  end_with_parent();
  // When memory runs out, the kernel should take a worker, and not the runner or a bystander.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  // A child that kept the channel open would hide this process's death from the runner.
  fcntl(kWorkerChannel, F_SETFD, FD_CLOEXEC);
  Channel channel(kWorkerChannel);
  const auto reply = [&](const Reply& value) { channel.send(encode(value)); };
  const auto first = next_message(channel);
  if (!first) return 2;

  std::unique_ptr<Service> service;
  try {
    service = start(decode<Start>(*first));
    reply(Greeting{.device = service->device()});
  } catch (const Unable& error) {
    reply(Greeting{.problem = error.what(), .device = {.absence = error.what()}});
    return 2;
  } catch (const std::exception& error) {
    reply(Greeting{.problem = error.what()});
    return 2;
  }

  while (const auto message = next_message(channel)) {
    const auto request = decode<Request>(*message);
    if (const auto* question = std::get_if<Question>(&request)) {
      reply(Answer{service->answer(question->content)});
      continue;
    }
    const LegResult result = service->run(std::get<RunRequest>(request), reply);
    reply(result);
    // Work may still be queued on the case's memory, so nothing is freed.
    if (result.tainted) std::_Exit(0);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "opgate worker: %s\n", error.what());
  return 2;
}

}  // namespace opgate
