// The hooks of one form of call, as requests to the Python that this process runs in.
#pragma once

#include "harness/cases/hooks.h"
#include "harness/user_operators/messages.h"

namespace opgate {

void connect_hooks(Hooks& hooks, const PythonCall& python);

}  // namespace opgate
