#include "harness/workers/serve.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdio>

namespace opgate {

int serve(const Registry& registry, const PathFactory& make_path) noexcept try {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // A child that kept the channel open would hide this process's death from the runner.
  fcntl(kWorkerChannel, F_SETFD, FD_CLOEXEC);
  const Channel channel(kWorkerChannel);
  const auto greeting = channel.receive();
  if (!greeting) return 2;
  const auto settings = decode<WorkerSettings>(*greeting);

  std::unique_ptr<Path> path;
  try {
    path = make_path(settings);
  } catch (const std::exception& error) {
    channel.send(encode<std::string>(error.what()));
    return 2;
  }
  channel.send(encode(std::string()));

  while (const auto job = channel.receive()) {
    const BoundCase bound = bind_case(decode<CaseRow>(*job), registry, settings.cases);
    channel.send(encode(run_case(bound, *path, settings.run)));
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "opgate worker: %s\n", error.what());
  return 2;
}

}  // namespace opgate
