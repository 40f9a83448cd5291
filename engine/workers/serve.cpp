#include "engine/workers/serve.h"

#include <fcntl.h>

#include <cstdio>
#include <fstream>

#include "engine/run/float_control.h"
#include "paths/python/messages.h"
#include "engine/specs/user_specs.h"
#include "engine/run/jobs.h"
#include "runner/loaded_files.h"
#include "engine/workers/process.h"

namespace opgate {
namespace {

std::optional<Message> next_message(Channel& channel) {
  std::optional<Message> message;
  while (!message && channel.state() == Channel::State::open) message = channel.receive(0);
  return message;
}

// Without what it has generated itself.
std::vector<std::string> files_in_use(const WorkerSettings& settings, const PythonCall& python) {
  std::vector<std::string> files = loaded_code();
  if (python) {
    const nlohmann::json reply = ask_python(python, {{"step", "files_read"}});
    files.insert(files.end(), reply.at("files").begin(), reply.at("files").end());
  }
  std::erase_if(files, [&](const std::string& file) {
    return !settings.scratch.empty() && file.starts_with(settings.scratch);
  });
  return files;
}

// Null for a worker that takes errands.
std::unique_ptr<Path> open_path(const PathFactory& make_path, const WorkerSettings& settings,
                                const PythonCall& python) {
  std::unique_ptr<Path> path;
  if (python)
    ask_python(python,
               {{"step", "start"}, {"settings", nlohmann::json::parse(json_text(settings))}});
  if (settings.leg != kErrandLeg) path = make_path(settings);
  restore_float_control_after_loading();
  if (python && path) ask_python(python, {{"step", "note_device"}, {"name", path->device().name}});
  return path;
}

LegResult answer(const Errand& errand, const Registry& registry, const WorkerSettings& settings,
                 const PythonCall& python) {
  if (errand.kind == Errand::Kind::question)
    return {.outcome = Outcome::pass, .reason = python(errand.question)};
  return run_errand(errand, registry, settings.cases, settings.run.threads);
}

}  // namespace

int serve(const Registry& registry, const PathFactory& make_path, const GraphRunner* graphs,
          const PythonCall& python) noexcept try {
  end_with_parent();
  // When memory runs out, the kernel should take a worker, and not the runner or a bystander.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  // A child that kept the channel open would hide this process's death from the runner.
  fcntl(kWorkerChannel, F_SETFD, FD_CLOEXEC);
  Channel channel(kWorkerChannel);
  const auto greeting = next_message(channel);
  if (!greeting) return 2;
  auto settings = decode<WorkerSettings>(*greeting);
  const UserSpecs user_specs(settings.cases.api, settings.user, python, /*runs_hooks=*/true);
  settings.cases.user_specs = &user_specs;

  std::unique_ptr<Path> path;
  try {
    path = open_path(make_path, settings, python);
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
  LoadedFiles loaded;
  while (const auto job = next_message(channel)) {
    const Errand errand = path ? Errand() : decode<Errand>(*job);
    LegResult result = path ? run(decode<Job>(*job)) : answer(errand, registry, settings, python);
    if (path || errand.kind == Errand::Kind::prepare)
      result.loaded = loaded.news(files_in_use(settings, python));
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
