// Which program and which path stand behind each leg.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "engine/run/path.h"
#include "runner/options.h"
#include "runner/program.h"
#include "runner/target.h"
#include "engine/workers/worker_pool.h"

namespace opgate {

inline constexpr const char* kWorkerFlag = "--serve-as-worker";

// What libopgate_eager_path.so exports. It is a module, so that only a worker loads LibTorch.
inline constexpr const char* kEagerPathEntry = "opgate_make_eager_path";
using EagerPathEntry = Path* (*)(const PathSettings&);

std::filesystem::path own_executable();
// The files under test: those that the user named, else the program's own.
std::vector<std::string> libraries_of(const Program& program, const Options& options);
bool tests_foreign_library(const Program& program, const Options& options);
// Calls main() of a module of our package, with the words that are added.
std::vector<std::string> command_for_module(const std::string& python, const std::string& module);
std::vector<std::string> python_command(const Program& program, const Options& options);
std::vector<std::string> native_worker_command();
WorkerSettings worker_settings(const Program& program, const Options& options,
                               const std::filesystem::path& scratch);
// Each of several targets has a folder of its own.
DumpSettings dumps_for(const Options& options, const Target& target);
std::unique_ptr<WorkerPool> make_pool(const Program& program, const Options& options,
                                      const Target& target, const std::filesystem::path& scratch);
// The path of a worker that is this program itself.
std::unique_ptr<Path> make_native_path(const WorkerSettings& settings);
// OPGATE_PYTHON, else the Python of the environment that the program is installed in, else the one
// that the build found if it is still there, else the PATH's.
std::string default_python(const std::string& configured);
// False too where there is no such Python.
bool python_can_import(const std::string& python, const std::string& package);

}  // namespace opgate
