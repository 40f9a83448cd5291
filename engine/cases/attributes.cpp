#include "engine/cases/attributes.h"

#include <cmath>
#include <cstring>
#include <vector>

#include "core/errors.h"
#include "core/text.h"

namespace opgate {
namespace {

[[noreturn]] void refuse(std::string_view label, const Literal& literal,
                         std::string_view expected) {
  throw InvalidCase("PARAM_TYPE_MISMATCH", "the attribute {} is {}; it must be {}", label,
                    excerpt(repr(literal)), expected);
}

bool is_beyond_double(const Literal& literal) {
  const auto* whole = std::get_if<int64_t>(&literal.value);
  return whole != nullptr &&
         static_cast<long double>(static_cast<double>(*whole)) != static_cast<long double>(*whole);
}

Scalar widest_scalar(const Literal& literal, double number, std::string_view label) {
  if (is_beyond_double(literal)) refuse(label, literal, "at most 2^53 in size");
  if (std::holds_alternative<bool>(literal.value)) return {DType::boolean, number};
  return {std::holds_alternative<int64_t>(literal.value) ? DType::int64 : DType::float64, number};
}

template <class Element>
std::vector<Element> array_of(const Literal& literal, Kind kind, std::string_view label) {
  std::vector<Element> array;
  for (const Literal& item : literal.items())
    array.push_back(std::get<Element>(attribute_value(item, kind, Api::aclnn, label)));
  return array;
}

void flatten(const Literal& literal, const Tensor& tensor, std::vector<std::byte>& bytes) {
  if (const auto* tuple = literal.tuple()) {
    for (const Literal& item : *tuple) flatten(item, tensor, bytes);
    return;
  }
  const auto number = literal.number();
  if (!number || (!is_float(tensor.dtype) && round_to(tensor.dtype, *number) != *number)) {
    refuse(tensor.label, literal, fmt::format("a value of {}, or a list of them", tensor.dtype));
  }
  const int64_t size = element_bytes(tensor.dtype);
  bytes.resize(bytes.size() + size);
  std::byte* element = &bytes[bytes.size() - size];
  store_element(tensor.dtype, element, 0, *number);
  if (is_wide_integer(tensor.dtype) && is_beyond_double(literal))
    std::memcpy(element, &std::get<int64_t>(literal.value), size);
}

}  // namespace

Argument::Value attribute_value(const Literal& literal, Kind kind, Api api,
                                std::string_view label) {
  if (kind == Kind::expression) return Expression{literal};
  if (kind == Kind::float_array) return array_of<float>(literal, Kind::float32, label);
  if (kind == Kind::bool_array) return array_of<bool>(literal, Kind::boolean, label);
  if (kind == Kind::scalar_list) return array_of<Scalar>(literal, Kind::scalar, label);
  if (kind == Kind::string) {
    if (literal.string() == nullptr) refuse(label, literal, "quoted text");
    return *literal.string();
  }
  const auto integer = [&](const Literal& item, const char* expected) {
    const auto whole = item.integer();
    if (!whole) refuse(label, literal, expected);
    return *whole;
  };
  if (kind == Kind::int_array) {
    IntArray array;
    for (const Literal& item : literal.items())
      array.push_back(integer(item, "a list of integers"));
    return array;
  }
  if (kind == Kind::int64) return integer(literal, "an integer");

  const auto number = literal.number();
  if (kind == Kind::boolean) {
    if (number != 0 && number != 1) refuse(label, literal, "True or False");
    return number == 1;
  }
  if (!number) refuse(label, literal, "a number");
  if (kind == Kind::scalar) return widest_scalar(literal, *number, label);
  if (kind == Kind::float64) return *number;
  const double narrowed = round_to(DType::float32, *number);
  if (std::isinf(narrowed) && std::isfinite(*number))
    refuse(label, literal, "within the range of float32");
  return api == Api::aclnn ? Argument::Value(static_cast<float>(narrowed))
                           : Argument::Value(*number);
}

SourcePtr attribute_data(const Literal& literal, const Tensor& tensor) {
  std::vector<std::byte> bytes;
  flatten(literal, tensor, bytes);
  const int64_t count = std::ssize(bytes) / element_bytes(tensor.dtype);
  if (count != 1 && count != tensor.layout.elements()) {
    refuse(tensor.label, literal,
           fmt::format("one value or {}, for a tensor of shape {}", tensor.layout.elements(),
                       tuple_text(tensor.layout.shape)));
  }
  return make_repeating_source(tensor.dtype, std::move(bytes));
}

}  // namespace opgate
