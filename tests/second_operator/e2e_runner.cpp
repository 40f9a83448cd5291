#include "runner/program.h"
#include "spec.h"

int main(int argc, char** argv) {
  return opgate::run_program({.name = "foreach_e2e_runner",
                              .api = opgate::Api::torch,
                              .operators = {opgate::foreach_scale_spec()},
                              .library = "libopgate_torch.so",
                              .python_module = "foreach_engine"},
                             argc, argv);
}
