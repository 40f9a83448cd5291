// What a file needs to define encode() and decode() for its types. It is slow to compile.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <variant>

#include "core/case.h"
#include "core/encoding.h"
#include "core/result.h"

#define OPGATE_FIELDS NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE
#define OPGATE_ENCODE(Type)             \
  template Message encode(const Type&); \
  template Type decode(const Message&)

template <class Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(json& to, const std::optional<Value>& value) {
    if (value) to = json::array({*value});
  }
  static void from_json(const json& from, std::optional<Value>& value) {
    value = from.is_null() ? std::optional<Value>() : from.at(0).get<Value>();
  }
};

template <>
struct nlohmann::adl_serializer<std::shared_ptr<const opgate::Message>> {
  static void to_json(json& to, const std::shared_ptr<const opgate::Message>& value) {
    if (value) to = json::binary(*value);
  }
  static void from_json(const json& from, std::shared_ptr<const opgate::Message>& value) {
    value = from.is_null() ? nullptr : std::make_shared<const opgate::Message>(from.get_binary());
  }
};

template <class... Values>
struct nlohmann::adl_serializer<std::variant<Values...>> {
  static void to_json(json& to, const std::variant<Values...>& value) {
    to = json::array({value.index(), nullptr});
    std::visit(
        [&]<class Value>(const Value& each) {
          if constexpr (!std::is_empty_v<Value>) to[1] = each;
        },
        value);
  }
  static void from_json(const json& from, std::variant<Values...>& value) {
    std::size_t index = 0;
    const auto take = [&]<class Value>(Value each) {
      if constexpr (!std::is_empty_v<Value>) from.at(1).get_to(each);
      value = std::move(each);
    };
    ((from.at(0) == index++ ? take(Values()) : void()), ...);
  }
};

namespace opgate {

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's macros name them
void to_json(nlohmann::json& to, const Literal& literal);
void from_json(const nlohmann::json& from, Literal& literal);
void to_json(nlohmann::json& to, const CaseTensor& tensor);
void from_json(const nlohmann::json& from, CaseTensor& tensor);
void to_json(nlohmann::json& to, const Case& test);
void from_json(const nlohmann::json& from, Case& test);
void to_json(nlohmann::json& to, const LegResult& result);
void from_json(const nlohmann::json& from, LegResult& result);
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

OPGATE_FIELDS(ComputeType, roundoff, smallest_normal, largest, name)
OPGATE_FIELDS(Provider, name, path)
OPGATE_FIELDS(ValueRange, low, high, extras)

// CBOR, because JSON text has no Inf or NaN and takes only valid UTF-8.
template <class Value>
Message encode(const Value& value) {
  return nlohmann::json::to_cbor(nlohmann::json(value));
}

template <class Value>
Value decode(const Message& message) {
  return nlohmann::json::from_cbor(message).get<Value>();
}

}  // namespace opgate
