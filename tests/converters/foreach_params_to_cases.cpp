#include "converters/program.h"
#include "second_operator/spec.h"

int main(int argc, char** argv) {
  return opgate::converters::run_converter({opgate::foreach_scale_spec()}, argc, argv);
}
