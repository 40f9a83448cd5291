// A runner, whole. A main() only says which operators it has, and where their code is.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/spec.h"

namespace opgate {

struct Program {
  std::string name;
  Api api = Api::aclnn;
  Registry operators;
  // In the lib/ folder. It holds the operators under test: C functions, or torch registrations.
  std::string library;
  // There too, without its suffix. A Python worker loads it to get the engine and the same specs.
  std::string python_module = "opgate_engine";
  // Its operators have a kernel for each of opgate's targets, and not just one for the host.
  bool has_all_targets = false;
};

// That of a Python module, which the module's own source defines.
Program python_program();

// Returns the exit status. The program starts itself again for its native workers.
int run_program(const Program& program, int argc, const char* const* argv) noexcept;

// A caller that runs a command in its own process gets this in place of what is printed.
struct CommandResult {
  int exit_status = 0;
  std::string cases;  // that list of the JSON report
  std::vector<std::string> problems, warnings;
  std::vector<std::string> ignored_columns;
  std::vector<std::string> names;  // of --list
};

// The program must be in the bin/ folder, for its workers and rerun commands. `must_stop` takes
// the place of signals. Throws for bad usage.
CommandResult run_in_process(const Program& program, const std::vector<std::string>& arguments,
                             const std::function<bool()>& must_stop);

}  // namespace opgate
