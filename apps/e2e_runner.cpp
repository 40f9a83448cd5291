#include "apps/builtin_operators.h"
#include "graph/validation.h"
#include "runner/program.h"

int main(int argc, char** argv) {
  return opgate::run_program({.name = "e2e_runner",
                              .api = opgate::Api::torch,
                              .operators = opgate::builtin_operators(),
                              .library = "libopgate_torch.so",
                              .has_all_targets = true,
                              .graphs = &opgate::graph::kRunner},
                             argc, argv);
}
