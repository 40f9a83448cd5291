#include "runner/legs.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <sstream>

#include "core/errors.h"
#include "core/library.h"
#include "paths/aclnn/aclnn_path.h"

namespace opgate {
namespace {

constexpr const char* kEagerPathModule = "libopgate_eager_path.so";

// The working folder must shadow no import, and nothing that lies beside our package may come
// along. Any Python 3 can read this, and so say that it is too old.
constexpr const char* kStartPython = R"(import sys
if sys.version_info < (3, 10):
    sys.exit("opgate needs Python 3.10 or later; %s is %s" % (sys.executable, sys.version.split()[0]))
sys.path[:] = filter(None, sys.path)
from importlib import import_module, util
spec = util.spec_from_file_location("opgate", sys.argv[1] + "/__init__.py")
sys.modules["opgate"] = util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["opgate"])
sys.exit(import_module(sys.argv[2]).main(sys.argv[3:])))";

constexpr const char* kFindPackage =
    "import sys; sys.path[:] = filter(None, sys.path); import importlib.util; "
    "sys.exit(importlib.util.find_spec(sys.argv[1]) is None)";

}  // namespace

// An emulator does not follow an exec, so it must be named again for each worker.
std::vector<std::string> native_worker_command() {
  const char* launcher = std::getenv("OPGATE_WORKER_LAUNCHER");
  std::istringstream words(launcher != nullptr ? launcher : "");
  std::vector<std::string> command(std::istream_iterator<std::string>(words), {});
  command.push_back(own_executable());
  command.emplace_back(kWorkerFlag);
  return command;
}

std::filesystem::path own_executable() { return std::filesystem::canonical("/proc/self/exe"); }

std::vector<std::string> libraries_of(const Program& program, const Options& options) {
  return options.libraries.empty() ? std::vector<std::string>{library_directory() / program.library}
                                   : options.libraries;
}

bool tests_foreign_library(const Program& program, const Options& options) {
  return !options.user.providers.empty() ||
         std::ranges::any_of(options.libraries, [&](const std::string& file) {
           std::error_code ignored;
           return !std::filesystem::equivalent(file, library_directory() / program.library,
                                               ignored);
         });
}

std::vector<std::string> command_for_module(const std::string& python, const std::string& module) {
  const std::filesystem::path lib = library_directory();
  // In a wheel, the package is around the programs.
  const bool is_wheel = !std::filesystem::exists(lib / "python");
  return {python, "-c", kStartPython,
          is_wheel ? lib.parent_path().parent_path() : lib / "python/opgate", module};
}

std::vector<std::string> python_command(const Program& program, const Options& options) {
  std::vector<std::string> command = command_for_module(options.python, "opgate.worker");
  command.push_back(library_directory() / program.python_module);
  return command;
}

WorkerSettings worker_settings(const Program& program, const Options& options,
                               const std::filesystem::path& scratch) {
  return {.cases = options.cases,
          .run = options.run,
          .path = {.libraries = libraries_of(program, options),
                   .checks = options.run.checks,
                   .has_named_libraries = !options.libraries.empty()},
          .dump = options.data.dump,
          .scratch = scratch,
          .user = options.user,
          .graph = options.graph};
}

DumpSettings dumps_for(const Options& options, const Target& target) {
  DumpSettings dump = options.data.dump;
  if (options.targets.are_several) dump.root = std::filesystem::path(dump.root) / target.name;
  return dump;
}

std::unique_ptr<WorkerPool> make_pool(const Program& program, const Options& options,
                                      const Target& target, const std::filesystem::path& scratch) {
  const bool has_native_path =
      program.api == Api::aclnn ||
      (!target.is_gpu() && std::filesystem::exists(library_directory() / kEagerPathModule));
  std::vector<Leg> legs;
  for (const std::string& name : options.legs) {
    if (name.starts_with("graph_") || options.runs_in_python || !has_native_path) {
      legs.push_back({name, python_command(program, options)});
    } else {
      legs.push_back({name, native_worker_command(), program.api == Api::aclnn});
    }
  }

  PoolSettings pool = options.pool;
  if (!target.has_devices()) pool.devices = {0};
  const auto devices = static_cast<int>(pool.devices.size());
  pool.lanes *= devices;
  WorkerSettings settings = worker_settings(program, options, scratch);
  settings.run.threads = std::max(1, settings.run.threads / devices);
  settings.dump = dumps_for(options, target);
  settings.path.libraries = target.libraries;
  settings.path.backend = target.kind == Target::Kind::own ? target.name : "cpu";
  return std::make_unique<WorkerPool>(std::move(legs), std::move(settings), std::move(pool));
}

std::unique_ptr<Path> make_native_path(const WorkerSettings& settings) {
  if (settings.cases.api == Api::aclnn) return make_aclnn_path(settings.path);
  const Library module(library_directory() / kEagerPathModule);
  return std::unique_ptr<Path>(module.require<EagerPathEntry>(kEagerPathEntry)(settings.path));
}

std::string default_python(const std::string& configured) {
  if (const char* python = std::getenv("OPGATE_PYTHON"); python != nullptr && *python != '\0')
    return python;
  const std::string beside = own_executable().parent_path() / "python";
  for (const std::string& python : {beside, configured}) {
    if (access(python.c_str(), X_OK) == 0) return python;
  }
  return "python3";
}

bool python_can_import(const std::string& python, const std::string& package) {
  constexpr double kPatienceSeconds = 60;
  try {
    return Process({python, "-c", kFindPackage, package}, {}).stop(kPatienceSeconds) == 0;
  } catch (const UsageError&) {
    return false;
  }
}

}  // namespace opgate
