// Before its release 10, fmt follows format_as only to an integer. Ours give text.
// The build includes this file by itself where that is needed.
#pragma once

#include <fmt/format.h>

#include <concepts>
#include <string_view>

template <class Value>
  requires requires(const Value& value) {
    { format_as(value) } -> std::convertible_to<std::string_view>;
  }
struct fmt::formatter<Value> : formatter<std::string_view> {
  template <class Context>
  auto format(const Value& value, Context& context) const {
    return formatter<std::string_view>::format(format_as(value), context);
  }
};
