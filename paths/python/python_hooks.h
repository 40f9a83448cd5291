// The hooks of one form of call, as requests to the Python that this process runs in.
#pragma once

#include "engine/cases/hooks.h"
#include "paths/python/messages.h"

namespace opgate {

void connect_hooks(Hooks& hooks, const PythonCall& python);

}  // namespace opgate
