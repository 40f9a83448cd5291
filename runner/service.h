// A runner's worker.
#pragma once

#include <functional>
#include <memory>

#include "engine/specs/user_specs.h"
#include "paths/python/interface.h"
#include "paths/python/settings.h"

namespace opgate {

inline constexpr const char* kWorkerFlag = "--serve-as-worker";

// Runs cases until the runner has no more, and returns the process's exit status. `start_python` is
// given where the process is a Python.
int serve_runner(const Registry& registry,
                 const std::function<std::shared_ptr<Python>(const PythonSettings&)>& start_python =
                     {}) noexcept;

// With the declarations of the user's headers.
UserSpecs::Origins origins_of(Api api, const UserSettings& user, Describer* python);

}  // namespace opgate
