// A plain value of Python's, such as an operator's attribute.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace opgate {

struct Literal {
  using Tuple = std::vector<Literal>;
  struct Dict {
    std::vector<std::string> keys;
    std::vector<Literal> values;
    std::vector<std::string> repeated_keys;  // each has its last value
    bool operator==(const Dict&) const = default;
  };

  Literal() = default;
  Literal(bool flag) : value(flag) {}
  Literal(int whole) : value(int64_t{whole}) {}
  Literal(int64_t whole) : value(whole) {}
  Literal(double real) : value(real) {}
  Literal(const char* text) : value(std::string(text)) {}
  Literal(std::string_view text) : value(std::string(text)) {}
  Literal(std::string text) : value(std::move(text)) {}
  Literal(Tuple items) : value(std::move(items)) {}
  Literal(const std::vector<int64_t>& wholes) : value(Tuple(wholes.begin(), wholes.end())) {}
  Literal(Dict dict) : value(std::move(dict)) {}

  std::variant<std::monostate, bool, int64_t, double, std::string, Tuple, Dict> value;
  bool is_list = false;  // its tuple was written as a list, which means the same

  bool operator==(const Literal& other) const { return value == other.value; }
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

using NamedValues = std::map<std::string, Literal>;

// In Python's notation, which formats/cases/literal_parser.h reads back. A list becomes a tuple.
std::string repr(const Literal& literal);

}  // namespace opgate
