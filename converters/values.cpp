#include "converters/values.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "formats/cases/csv.h"
#include "formats/cases/literal_parser.h"

namespace opgate::converters {
namespace {

// Of the lists in one value.
int depth_of(ParamType type) {
  if (type == ParamType::shapes) return 2;
  const bool is_list =
      type == ParamType::range || type == ParamType::integers || type == ParamType::shape;
  return is_list ? 1 : 0;
}

// Whether it is made of numbers, in lists no deeper than this.
bool fits_depth(const Literal& literal, int depth) {
  const Literal plain = unquoted(literal);
  if (plain.tuple() == nullptr) return !plain.is_none();
  return depth > 0 && std::ranges::all_of(*plain.tuple(), [&](const Literal& item) {
           return fits_depth(item, depth - 1);
         });
}

[[noreturn]] void refuse(ParamType type) { throw illegal_params("it must be {}", describe(type)); }

bool read_flag(const Literal& literal) {
  const std::string word = lower_case(literal.string() != nullptr ? *literal.string() : "");
  if (word == "true" || literal.number() == 1) return true;
  if (word == "false" || literal.number() == 0) return false;
  refuse(ParamType::flag);
}

double read_number(const Literal& literal, ParamType type) {
  const auto number = literal.number();
  if (!number || std::holds_alternative<bool>(literal.value)) refuse(type);
  return *number;
}

int64_t read_integer(const Literal& literal, ParamType type) {
  const auto whole = literal.integer();
  if (!whole || std::holds_alternative<bool>(literal.value)) refuse(type);
  const int64_t lowest = type == ParamType::integers ? INT32_MIN : 0;
  if (type != ParamType::integer && (*whole < lowest || *whole > INT32_MAX)) refuse(type);
  return *whole;
}

const Literal::Tuple& read_list(const Literal& literal, ParamType type) {
  if (literal.tuple() == nullptr) refuse(type);
  return *literal.tuple();
}

// Index tensors are often written with a row for each sequence, so rows are joined.
void append_integers(const Literal& literal, ParamType type, Dims& integers) {
  for (const Literal& item : read_list(literal, type)) {
    if (item.tuple() != nullptr && type == ParamType::integers) {
      append_integers(item, type, integers);
    } else {
      integers.push_back(read_integer(unquoted(item), type));
    }
  }
}

Dims read_integers(const Literal& literal, ParamType type) {
  Dims integers;
  append_integers(literal, type, integers);
  return integers;
}

DType read_dtype(const Literal& literal) {
  std::string name = lower_case(literal.string() != nullptr ? *literal.string() : "");
  for (const std::string_view package : {"torch.", "numpy.", "np."}) {
    if (name.starts_with(package)) name.erase(0, package.size());
  }
  const std::map<std::string, std::string> torch_aliases{
      {"half", "float16"}, {"short", "int16"}, {"int", "int32"}, {"long", "int64"}};
  if (const auto dtype = find_dtype(torch_aliases.contains(name) ? torch_aliases.at(name) : name))
    return *dtype;
  std::vector<std::string_view> names;
  for (const DTypeInfo& type : all_dtypes()) names.push_back(type.name);
  throw illegal_params("it must be one of {}", fmt::join(names, ", "));
}

ValueRange read_range(const Literal& literal) {
  std::vector<double> numbers;
  for (const Literal& item : read_list(literal, ParamType::range))
    numbers.push_back(read_number(unquoted(item), ParamType::range));
  if (numbers.size() < 2) refuse(ParamType::range);
  if (numbers[0] > numbers[1]) throw illegal_params("its low end must not be above its high end");
  return {numbers[0], numbers[1], {numbers.begin() + 2, numbers.end()}};
}

std::string bound_text(double number) {
  const std::string text = repr(number);
  return text.ends_with(".0") && text != "-0.0" ? text.substr(0, text.size() - 2) : text;
}

}  // namespace

Literal unquoted(const Literal& literal) {
  if (literal.string() == nullptr || trim(*literal.string()).empty()) return literal;
  return literal_or_text(*literal.string());
}

Literal::Tuple alternatives_in(const Literal& literal, const Key& key) {
  if (literal.tuple() == nullptr) return {literal};
  if (literal.tuple()->empty()) throw illegal_params("an empty list would leave no case");
  return fits_depth(literal, depth_of(key.type)) ? Literal::Tuple{literal} : *literal.tuple();
}

std::optional<ParamValue> read_value(const Literal& literal, ParamType type) {
  if (type == ParamType::text && literal.string() != nullptr && *literal.string() != "None")
    return *literal.string();
  const Literal plain = unquoted(literal);
  if (plain.is_none()) return {};
  switch (type) {
    case ParamType::flag:
      return read_flag(plain);
    case ParamType::size:
    case ParamType::integer:
      return read_integer(plain, type);
    case ParamType::number:
      return read_number(plain, type);
    case ParamType::scalar:
      if (const auto* flag = std::get_if<bool>(&plain.value)) return *flag;
      if (const auto* whole = std::get_if<int64_t>(&plain.value)) return *whole;
      return read_number(plain, type);
    case ParamType::text:
      return repr(plain);
    case ParamType::dtype:
      return read_dtype(literal);
    case ParamType::range:
      return read_range(plain);
    case ParamType::integers:
    case ParamType::shape:
      return read_integers(plain, type);
    case ParamType::shapes:
      break;
  }
  std::vector<Dims> shapes;
  for (const Literal& shape : read_list(plain, type)) shapes.push_back(read_integers(shape, type));
  return shapes;
}

const char* describe(ParamType type) {
  switch (type) {
    case ParamType::flag:
      return "True or False";
    case ParamType::size:
      return "an integer from 0 to 2147483647";
    case ParamType::integer:
      return "an integer";
    case ParamType::number:
    case ParamType::scalar:
      return "a number";
    case ParamType::text:
      return "text";
    case ParamType::dtype:
      return "a dtype";
    case ParamType::range:
      return "a range, [low, high]";
    case ParamType::integers:
      return "a list of 32-bit integers";
    case ParamType::shape:
      return "a list with a size for each axis";
    case ParamType::shapes:
      break;
  }
  return "a list of shapes";
}

std::string cell_text(const ParamValue& value) {
  std::vector<std::string> parts;
  return std::visit(Overloaded{[](bool flag) -> std::string { return flag ? "True" : "False"; },
                               [](int64_t whole) { return std::to_string(whole); },
                               [](double number) { return repr(number); },
                               [](const std::string& text) { return repr(std::string_view(text)); },
                               [](DType dtype) { return repr(info(dtype).name); },
                               [&](const ValueRange& range) {
                                 parts = {bound_text(range.low), bound_text(range.high)};
                                 for (const double extra : range.extras)
                                   parts.push_back(bound_text(extra));
                                 return tuple_of(parts);
                               },
                               [](const Dims& dims) { return tuple_of(dims); },
                               [&](const std::vector<Dims>& shapes) {
                                 for (const Dims& shape : shapes) parts.push_back(tuple_of(shape));
                                 return tuple_of(parts);
                               }},
                    value);
}

}  // namespace opgate::converters
