// Finds a Python, and starts modules of our package in it.
#pragma once

#include <string>
#include <vector>

namespace opgate {

// OPGATE_PYTHON, else the Python of the environment that the program is installed in, else the one
// that the build found if it is still there, else the PATH's.
std::string default_python();
// False too where there is no such Python.
bool python_can_import(const std::string& python, const std::string& package);

// Calls main() of a module of our package, with the words that are added.
std::vector<std::string> command_for_module(const std::string& python, const std::string& module);

}  // namespace opgate
