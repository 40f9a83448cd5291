// A runner, whole. A main() only says which operators it has, and where their code is.
#pragma once

#include <string>

#include "core/spec.h"

namespace opgate {

struct GraphRunner;  // runner/graph_runner.h

struct Program {
  std::string name;
  Api api = Api::aclnn;
  Registry operators;
  // Files in the lib/ folder. The first holds the operators under test: C functions, or torch
  // registrations. The second is what a Python worker loads to get the harness and the same specs.
  std::string library;
  std::string python_module = "libopgate_python.so";
  // Its operators have a kernel for each of opgate's targets, and not just one for the host.
  bool has_all_targets = false;
  // Null for a program without --graph.
  const GraphRunner* graphs = nullptr;
};

// Returns the exit status. The program starts itself again for its native workers.
int run_program(const Program& program, int argc, const char* const* argv) noexcept;

}  // namespace opgate
