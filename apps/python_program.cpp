#include "apps/e2e_program.h"

opgate::Program opgate::python_program() { return e2e_program(); }
