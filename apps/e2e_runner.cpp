#include "apps/e2e_program.h"

int main(int argc, char** argv) { return opgate::run_program(opgate::e2e_program(), argc, argv); }
