// The structure of a Python pickle. Nothing that it names is imported or called.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "formats/cases/literal_parser.h"

namespace opgate {

// Values refer to each other by index, so a pickle that shares or nests them costs no more.
struct Pickle {
  enum class Kind : std::uint8_t { other, integer, text, global, tuple, call, persistent };
  struct Value {
    Kind kind = Kind::other;
    int64_t integer = 0;
    std::string_view text;           // of a global too: "module\nname"
    std::vector<std::size_t> items;  // of a call: the function, and the tuple of its arguments
  };

  std::vector<Value> values;
  std::size_t root = 0;
};

// What torch.save writes for a tensor. It keeps views of the bytes. Throws SyntaxError.
Pickle parse_pickle(std::string_view bytes);

}  // namespace opgate
