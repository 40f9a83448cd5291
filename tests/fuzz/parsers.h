#pragma once

#include <string_view>

// The first byte picks a parser, and the rest is its input. True if the parser took it. Only the
// errors that a user would be shown are caught.
bool run_parser(std::string_view input);
