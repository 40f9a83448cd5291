// The hooks of one form of call, as requests to the Python that this process runs in.
#pragma once

#include "harness/cases/hooks.h"
#include "harness/user_operators/messages.h"

namespace opgate {

// `form` is what the request "describe" said of the case.
void connect_hooks(Hooks& hooks, const PythonCall& python, const nlohmann::json& form);

}  // namespace opgate
