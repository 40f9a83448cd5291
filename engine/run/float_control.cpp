#include "engine/run/float_control.h"

#include <fmt/format.h>

#include <cfenv>
#include <cfloat>

namespace opgate {
namespace {

// By arithmetic, since fegetround() does not see what an intrinsic sets for the vector unit alone.
const char* float_control_change() {
  if (fegetexcept() > 0) return "traps floating-point exceptions";
  const volatile float one = 1;
  const volatile float little = 0x1p-30F;
  const volatile float smallest = FLT_MIN;
  const volatile float subnormal = smallest / 2;
  if (one + little > 1) return "rounds upward";
  if (one - little < 1) return little - one > -1 ? "rounds toward zero" : "rounds downward";
  if (!(subnormal > 0)) return "flushes subnormals to zero";
  return fegetround() != FE_TONEAREST ? "does not round to nearest" : "";
}

}  // namespace

std::string restore_float_control() {
  std::string change = float_control_change();
  if (!change.empty()) fesetenv(FE_DFL_ENV);
  return change;
}

void restore_float_control_after_loading() {
  if (const std::string change = restore_float_control(); !change.empty())
    fmt::print(stderr,
               "warning: a library, a module or a hook left the thread in a mode that {}; the "
               "default was restored\n",
               change);
}

std::string float_control_fault(const std::string& change) {
  return fmt::format(
      "the call changed the rounding mode or another floating-point control, and did not restore "
      "it: its thread now {}",
      change);
}

}  // namespace opgate
