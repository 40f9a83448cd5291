#include "harness/workers/serve.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdio>
#include <fstream>

#include "core/errors.h"

namespace opgate {
namespace {

LegResult run_job(const Job& job, const Registry& registry, const WorkerSettings& settings,
                  Path& path) try {
  const BoundCase bound = bind_stored(job.row, job.stored, registry, settings.cases);
  Dumper dumper(settings.dump, job.row, settings.cases.api, settings.leg, settings.run.threads);
  LegResult result = run_case(bound, path, settings.run, [&](const BoundCase& step, bool failed) {
    dumper.observe(step, &path, failed);
  });
  dumper.report(result);
  return result;
} catch (const InvalidCase& error) {
  // Its files have changed since the runner checked them.
  return {.outcome = Outcome::invalid, .word = error.word(), .reason = error.what()};
}

}  // namespace

int serve(const Registry& registry, const PathFactory& make_path) noexcept try {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // When memory runs out, the kernel should take a worker, and not the runner or a bystander.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  // A child that kept the channel open would hide this process's death from the runner.
  fcntl(kWorkerChannel, F_SETFD, FD_CLOEXEC);
  const Channel channel(kWorkerChannel);
  const auto greeting = channel.receive();
  if (!greeting) return 2;
  const auto settings = decode<WorkerSettings>(*greeting);

  std::unique_ptr<Path> path;
  try {
    path = make_path(settings);
    channel.send(encode(Greeting{.device = path->device()}));
  } catch (const std::exception& error) {
    channel.send(encode(Greeting{.problem = error.what()}));
    return 2;
  }

  while (const auto job = channel.receive()) {
    const LegResult result = run_job(decode<Job>(*job), registry, settings, *path);
    channel.send(encode(result));
    // Work may still be queued on the case's memory, so nothing is freed.
    if (result.tainted) std::_Exit(0);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "opgate worker: %s\n", error.what());
  return 2;
}

}  // namespace opgate
