#include "harness/runner/legs.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <sstream>

#include "core/errors.h"
#include "core/library.h"
#include "harness/aclnn/aclnn_path.h"

namespace opgate {
namespace {

// Our package takes the place of the working folder, which must not shadow any import.
constexpr const char* kStartPythonWorker =
    "import sys; sys.path[:] = [sys.argv[1], *filter(None, sys.path)]; "
    "from opgate.worker import main; sys.exit(main(*sys.argv[2:]))";

constexpr const char* kFindPackage =
    "import sys; sys.path[:] = filter(None, sys.path); import importlib.util; "
    "sys.exit(importlib.util.find_spec(sys.argv[1]) is None)";

// An emulator does not follow an exec, so it must be named again for each worker.
std::vector<std::string> native_worker_command() {
  const char* launcher = std::getenv("OPGATE_WORKER_LAUNCHER");
  std::istringstream words(launcher != nullptr ? launcher : "");
  std::vector<std::string> command(std::istream_iterator<std::string>(words), {});
  command.push_back(own_executable());
  command.emplace_back(kWorkerFlag);
  return command;
}

}  // namespace

std::filesystem::path own_executable() { return std::filesystem::canonical("/proc/self/exe"); }

std::vector<std::string> libraries_of(const Program& program, const Options& options) {
  return options.libraries.empty() ? std::vector<std::string>{library_directory() / program.library}
                                   : options.libraries;
}

bool tests_foreign_library(const Program& program, const Options& options) {
  return std::ranges::any_of(options.libraries, [&](const std::string& file) {
    std::error_code ignored;
    return !std::filesystem::equivalent(file, library_directory() / program.library, ignored);
  });
}

std::vector<Leg> make_legs(const Program& program, const Options& options) {
  const std::filesystem::path lib = library_directory();
  std::vector<Leg> legs;
  for (const std::string& name : options.legs) {
    if (name.starts_with("graph_")) {
      legs.push_back({name,
                      {options.python, "-c", kStartPythonWorker, lib / "python",
                       lib / program.python_module}});
    } else {
      legs.push_back({name, native_worker_command(), program.api == Api::aclnn});
    }
  }
  return legs;
}

std::unique_ptr<Path> make_native_path(const Program& program, const WorkerSettings& settings) {
  if (program.api == Api::aclnn) return make_aclnn_path(settings.path);
  const Library module(library_directory() / "libopgate_eager_path.so");
  return std::unique_ptr<Path>(module.require<EagerPathEntry>(kEagerPathEntry)(settings.path));
}

std::string default_python(const std::string& configured) {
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
