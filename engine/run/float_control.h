// A thread's rounding mode and the like. Inputs, goldens and verdicts all need the default.
#pragma once

#include <string>

namespace opgate {

// Returns what had changed, such as "rounds upward"; empty if nothing had.
std::string restore_float_control();

// A library that is built with -ffast-math may change it as it is loaded. This warns of that.
void restore_float_control_after_loading();

// A reason for a call that left it changed.
std::string float_control_fault(const std::string& change);

}  // namespace opgate
