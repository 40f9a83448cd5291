#include "runner/program.h"
#include "spec.h"

opgate::Program opgate::python_program() { return {.operators = {foreach_scale_spec()}}; }
