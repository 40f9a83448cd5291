// How an operator's param sets differ from the keys that follow from its spec.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/dtype.h"
#include "core/errors.h"
#include "core/generator.h"
#include "core/layout.h"

namespace opgate {

// Each is followed by what a ParamValue holds for it.
enum class ParamType : std::uint8_t {
  flag,      // bool
  size,      // int64_t, from 0 to INT32_MAX, so that the product of two does not overflow
  integer,   // int64_t
  number,    // double
  scalar,    // bool, int64_t or double, as it was written
  text,      // std::string
  dtype,     // DType
  range,     // ValueRange
  integers,  // Dims, each within int32
  shape,     // Dims, each a size
  shapes,    // std::vector<Dims>
};

using ParamValue =
    std::variant<bool, int64_t, double, std::string, DType, ValueRange, Dims, std::vector<Dims>>;

template <class... Args>
InvalidCase illegal_params(fmt::format_string<Args...> format, Args&&... args) {
  return {"PARAM_SET_INVALID", format, std::forward<Args>(args)...};
}

// One combination of a param set. A key that was left out, or is None, has no value.
struct ParamPoint {
  std::map<std::string, ParamValue, std::less<>> values;

  template <class Value>
  std::optional<Value> get(std::string_view key) const {
    const auto found = values.find(key);
    if (found == values.end()) return {};
    return std::get<Value>(found->second);
  }

  template <class Value>
  Value require(std::string_view key) const {
    if (auto value = get<Value>(key)) return *std::move(value);
    throw illegal_params("{} has no value; it is required", key);
  }
};

struct ParamSetForm {
  // From a key that follows from the spec to this operator's name for it. Files may use either;
  // a ParamPoint has the second.
  std::map<std::string, std::string> renamed;
  // Attributes that the form sets, and that are no keys.
  std::vector<std::string> fixed_by_form;
  // Keys that only `complete` reads.
  std::map<std::string, ParamType> own_keys;
  // Fills in the values that follow from others, and returns a few words for the case's name.
  // Throws InvalidCase.
  std::function<std::string(ParamPoint&)> complete;
};

}  // namespace opgate
