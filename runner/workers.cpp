#include "runner/workers.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <sstream>

#include "core/library.h"
#include "paths/host/host_path.h"
#include "paths/python/interpreter.h"
#include "runner/service.h"

namespace opgate {

std::vector<std::string> libraries_of(const Program& program, const Options& options) {
  return options.libraries.empty() ? std::vector<std::string>{library_directory() / program.library}
                                   : options.libraries;
}

bool tests_foreign_library(const Program& program, const Options& options) {
  return !options.user.providers.empty() || !options.foreign_apis.empty() ||
         std::ranges::any_of(options.libraries, [&](const std::string& file) {
           std::error_code ignored;
           return !std::filesystem::equivalent(file, library_directory() / program.library,
                                               ignored);
         });
}

DumpSettings dumps_for(const Options& options, const Target& target) {
  DumpSettings dump = options.data.dump;
  if (options.targets.are_several) dump.root = std::filesystem::path(dump.root) / target.name;
  return dump;
}

WorkerSetup Workers::setup() const {
  return {.cases = options_.cases,
          .run = options_.run,
          .path = {.libraries = libraries_of(program_, options_),
                   .checks = options_.run.checks,
                   .has_named_libraries = !options_.libraries.empty()},
          .scratch = scratch_.path(),
          .user = options_.user,
          .graph = options_.graph};
}

WorkerKind Workers::kind_for(const WorkerSetup& setup, bool is_python) const {
  WorkerKind kind{.leg = setup.leg ? name_of(*setup.leg) : "Python", .setup = encode(setup)};
  if (is_python) {
    kind.command = command_for_module(options_.python, "opgate.worker.main");
    return kind;
  }
  // An emulator does not follow an exec, so it must be named again for each worker.
  const char* launcher = std::getenv("OPGATE_WORKER_LAUNCHER");
  std::istringstream words(launcher != nullptr ? launcher : "");
  kind.command.assign(std::istream_iterator<std::string>(words), {});
  kind.command.insert(kind.command.end(), {options_.caller.executable, kWorkerFlag});
  kind.starts_quickly = setup.leg == Leg::aclnn;
  return kind;
}

WorkerPool& Workers::follow(const PoolSettings& settings, std::vector<WorkerKind> kinds,
                            const WorkerSetup& setup) {
  Process::Environment environment = thread_budget(setup.run.threads);
  // To be timed fairly, OpenMP's threads wait for work as long as ours do.
  if (setup.run.bench.is_on) {
    environment.erase("OMP_WAIT_POLICY");
    environment["KMP_BLOCKTIME"] = "1";
  }
  environment["OPGATE_TARGET"] = setup.path.backend;
  environment["OPGATE_ENGINE"] = library_directory() / program_.python_module;
  pool_.follow({settings, std::move(kinds), std::move(environment)});
  return pool_;
}

WorkerPool& Workers::on(const Target& target) {
  PoolSettings settings = options_.pool;
  if (!target.has_devices()) settings.devices = {0};
  const auto devices = static_cast<int>(settings.devices.size());
  settings.lanes *= devices;
  WorkerSetup each = setup();
  each.run.threads = std::max(1, each.run.threads / devices);
  each.dump = dumps_for(options_, target);
  each.path.libraries = target.libraries;
  each.path.backend = target.kind == Target::Kind::own ? target.name : "cpu";
  const bool has_native_path =
      program_.api == Api::aclnn ||
      (!target.is_gpu() && std::filesystem::exists(library_directory() / kEagerPathModule));
  std::vector<WorkerKind> kinds;
  for (const Leg leg : options_.legs) {
    each.leg = leg;
    kinds.push_back(
        kind_for(each, is_compiled(leg) || options_.runs_in_python || !has_native_path));
  }
  return follow(settings, std::move(kinds), each);
}

WorkerPool& Workers::on_c_runtime(const std::vector<std::string>& libraries, int device) {
  const WorkerSetup bare{.leg = Leg::aclnn, .path = {.libraries = libraries}};
  return follow({.devices = {device}, .timeout_seconds = options_.pool.timeout_seconds},
                {kind_for(bare, /*is_python=*/false)}, bare);
}

void Workers::on_no_target() {
  WorkerSetup reading = setup();
  reading.path.backend = "cpu";
  follow({.timeout_seconds = options_.pool.timeout_seconds},
         {kind_for(reading, /*is_python=*/true)}, reading);
}

template <class Value>
Value Workers::ask(const Query& query) try {
  auto response = decode<Response>(pool_.ask(encode(query)));
  const auto* failure = std::get_if<QueryFailure>(&response);
  if (failure == nullptr) return std::get<Value>(std::move(response));
  if (failure->word) throw InvalidCase(*failure->word, "{}", failure->text);
  throw UsageError("{}", failure->text);
} catch (const WorkerLost& loss) {
  throw InvalidCase("API_PARSE_FAIL", "as Python read the case, {}", loss.what());
}

Description Workers::describe(const CallPattern& pattern) { return ask<Description>(pattern); }

bool Workers::holds(const std::string& api_name, const std::string& rule, const AxisSizes& sizes) {
  return ask<bool>(ConstraintQuery{api_name, rule, sizes});
}

NamedValues Workers::complete(const CompletionQuery& query) { return ask<NamedValues>(query); }

std::vector<std::string> Workers::remarks(const RemarksQuery& query) {
  return ask<std::vector<std::string>>(query);
}

std::shared_ptr<const Message> Workers::learn(const Case& example) {
  return ask<std::shared_ptr<const Message>>(LessonQuery{example});
}

LegResult Workers::write(const WriteRequest& request) try {
  return std::get<LegResult>(decode<Response>(pool_.ask(encode(Query(request)))));
} catch (const WorkerLost& loss) {
  return {.outcome = Outcome::crash, .word = "PROFILE_CRASH", .reason = loss.what()};
}

}  // namespace opgate
