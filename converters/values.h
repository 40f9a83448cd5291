// From what a param set holds under a key to typed values.
#pragma once

#include <fmt/ranges.h>

#include <optional>
#include <string>

#include "converters/keys.h"
#include "core/literal.h"
#include "core/param_set.h"

namespace opgate::converters {

// The literal that a string spells, as "True" and "1/8" do. Anything else is left as it is.
Literal unquoted(const Literal& literal);

// A list's members, unless the list is itself one value of the key. Throws InvalidCase if empty.
Literal::Tuple alternatives_in(const Literal& literal, const Key& key);

// Nothing for None. Throws InvalidCase with the rule alone.
std::optional<ParamValue> read_value(const Literal& literal, ParamType type);

// "a dtype"
const char* describe(ParamType type);

// In Python's notation, without spaces.
std::string cell_text(const ParamValue& value);

template <class Items>
std::string tuple_of(const Items& items) {
  return fmt::format("({}{})", fmt::join(items, ","), items.size() == 1 ? "," : "");
}

}  // namespace opgate::converters
