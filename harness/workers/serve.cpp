#include "harness/workers/serve.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdio>
#include <fstream>

#include "harness/user_operators/messages.h"
#include "harness/user_operators/user_specs.h"
#include "harness/workers/jobs.h"

namespace opgate {
namespace {

LegResult answer(const Errand& errand, const Registry& registry, const WorkerSettings& settings,
                 const PythonCall& python) {
  if (errand.kind == Errand::Kind::question)
    return {.outcome = Outcome::pass, .reason = python(errand.question)};
  return run_errand(errand, registry, settings.cases, settings.run.threads);
}

}  // namespace

int serve(const Registry& registry, const PathFactory& make_path, const GraphRunner* graphs,
          const PythonCall& python) noexcept try {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // When memory runs out, the kernel should take a worker, and not the runner or a bystander.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  // A child that kept the channel open would hide this process's death from the runner.
  fcntl(kWorkerChannel, F_SETFD, FD_CLOEXEC);
  const Channel channel(kWorkerChannel);
  const auto greeting = channel.receive();
  if (!greeting) return 2;
  auto settings = decode<WorkerSettings>(*greeting);
  const UserSpecs user_specs(settings.cases.api, settings.user, python, /*runs_hooks=*/true);
  settings.cases.user_specs = &user_specs;

  std::unique_ptr<Path> path;
  try {
    if (python)
      ask_python(python,
                 {{"step", "start"}, {"settings", nlohmann::json::parse(json_text(settings))}});
    if (settings.leg != kErrandLeg) path = make_path(settings);
    channel.send(encode(Greeting{.device = path ? path->device() : Device()}));
  } catch (const Unable& error) {
    channel.send(encode(Greeting{.problem = error.what(), .device = {.absence = error.what()}}));
    return 2;
  } catch (const std::exception& error) {
    channel.send(encode(Greeting{.problem = error.what()}));
    return 2;
  }

  const auto notify = [&](Notice notice, const std::string& text = "") {
    Message message(text.begin(), text.end());
    message.insert(message.begin(), static_cast<uint8_t>(notice));
    channel.send(message);
  };
  settings.run.note_place = [&](const std::string& place) { notify(Notice::place, place); };
  const auto run = [&](const Job& job) {
    if (!settings.graph.file.empty()) return graphs->run(job, registry, settings, *path, python);
    settings.run.announce = nullptr;
    if (job.row.cells.contains("known_failing_targets"))
      settings.run.announce = [&](bool is_inside) {
        notify(is_inside ? Notice::entered_operator : Notice::left_operator);
      };
    return run_job(job, registry, settings, *path);
  };
  while (const auto job = channel.receive()) {
    const LegResult result =
        path ? run(decode<Job>(*job)) : answer(decode<Errand>(*job), registry, settings, python);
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
