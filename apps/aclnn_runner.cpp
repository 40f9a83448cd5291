#include "apps/builtin_operators.h"
#include "runner/program.h"

int main(int argc, char** argv) {
  return opgate::run_program({.name = "aclnn_runner",
                              .api = opgate::Api::aclnn,
                              .operators = opgate::builtin_operators(),
                              .library = "libopgate_aclnn.so",
                              .has_all_targets = true},
                             argc, argv);
}
