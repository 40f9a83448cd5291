#pragma once

#include <charconv>
#include <string>
#include <string_view>

#include "core/errors.h"

namespace opgate {

template <class Number>
Number parse_number(std::string_view name, const std::string& text, Number low, Number high) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool legal =
      error == std::errc() && end == text.data() + text.size() && number >= low && number <= high;
  if (!legal)
    throw UsageError("{} is '{}'; it must be a {}number from {} to {}", name, text,
                     std::is_integral_v<Number> ? "whole " : "", low, high);
  return number;
}

}  // namespace opgate
