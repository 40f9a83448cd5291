#include "runner/program.h"
#include "spec.h"

int main(int argc, char** argv) {
  return opgate::run_program({.name = "foreach_aclnn_runner",
                              .api = opgate::Api::aclnn,
                              .operators = {opgate::foreach_scale_spec()},
                              .library = "libforeach_aclnn.so"},
                             argc, argv);
}
