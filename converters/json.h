#pragma once

#include <string_view>

#include "formats/cases/literal_parser.h"

namespace opgate::converters {

// Keeps the order of keys, which is the order of a product. Throws SyntaxError, also for a key
// that an object has twice.
Literal parse_json(std::string_view text);

}  // namespace opgate::converters
