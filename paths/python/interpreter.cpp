#include "paths/python/interpreter.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "core/errors.h"
#include "core/library.h"
#include "engine/workers/process.h"

namespace opgate {
namespace {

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

std::vector<std::string> command_for_module(const std::string& python, const std::string& module) {
  const std::filesystem::path lib = library_directory();
  // In a wheel, the package is around the programs.
  const bool is_wheel = !std::filesystem::exists(lib / "python");
  // Unbuffered, since the engine may end the process at any step.
  return {python,
          "-u",
          "-c",
          kStartPython,
          is_wheel ? lib.parent_path().parent_path() : lib / "python/opgate",
          module};
}

std::string default_python() {
  if (const char* python = std::getenv("OPGATE_PYTHON"); python != nullptr && *python != '\0')
    return python;
  const std::string beside = library_directory().parent_path() / "bin/python";
  for (const std::string& python : {beside, std::string(OPGATE_DEFAULT_PYTHON)}) {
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
