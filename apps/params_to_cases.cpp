#include "apps/builtin_operators.h"
#include "converters/program.h"

int main(int argc, char** argv) {
  return opgate::converters::run_converter(opgate::builtin_operators(), argc, argv);
}
