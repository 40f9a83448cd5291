#pragma once

#include "apps/builtin_operators.h"
#include "runner/program.h"

namespace opgate {

// e2e_runner, which the Python package also runs in its caller's process.
inline Program e2e_program() {
  return {.name = "e2e_runner",
          .api = Api::torch,
          .operators = builtin_operators(),
          .library = "libopgate_torch.so",
          .has_all_targets = true};
}

}  // namespace opgate
