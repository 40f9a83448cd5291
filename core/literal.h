// The Python expressions in case-file cells. They are parsed, never executed.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace opgate {

struct Literal {
  using Tuple = std::vector<Literal>;  // a list is the same
  struct Dict {
    std::vector<std::string> keys;
    std::vector<Literal> values;
    std::vector<std::string> repeated_keys;  // each has its last value
  };

  std::variant<std::monostate, bool, int64_t, double, std::string, Tuple, Dict> value;

  bool is_none() const { return value.index() == 0; }
  const Tuple* tuple() const { return std::get_if<Tuple>(&value); }
  const Dict* dict() const { return std::get_if<Dict>(&value); }
  const std::string* string() const { return std::get_if<std::string>(&value); }
  // Those of a tuple. Anything else stands for a tuple of one.
  std::span<const Literal> items() const {
    return tuple() != nullptr ? std::span(*tuple()) : std::span(this, 1);
  }
  // The value for a key of a dict. Null if there is none.
  const Literal* find(std::string_view key) const;
  // An int, a float or a bool.
  std::optional<double> number() const;
  // A number without a fraction.
  std::optional<int64_t> integer() const;
};

struct SyntaxError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Throws SyntaxError, which gives the place and what was expected there.
Literal parse_literal(std::string_view text);

// In Python's notation. parse_literal reads it back.
std::string repr(const Literal& literal);
std::string repr(double number);
std::string repr(std::string_view text);
// The text, cut short for use in a message.
std::string excerpt(std::string_view text);

// With ASCII in the place of curly quotes, full-width commas and the like.
std::string with_plain_signs(std::string_view text);

}  // namespace opgate
