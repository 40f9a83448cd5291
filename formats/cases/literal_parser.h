// The Python expressions in case-file cells. They are parsed, never executed.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "core/literal.h"

namespace opgate {

struct SyntaxError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Throws SyntaxError, which gives the place and what was expected there.
Literal parse_literal(std::string_view text);
// Such as "(flash, causal=True, scale=alpha)". A bare word is text, and a value without a key is
// the "preset". Throws SyntaxError.
NamedValues parse_options(std::string_view text);
// The text itself, if it spells no value.
Literal literal_or_text(std::string_view text);

// With ASCII in the place of curly quotes, full-width commas and the like.
std::string with_plain_signs(std::string_view text);

}  // namespace opgate
