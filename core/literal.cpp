#include "core/literal.h"

#include <fmt/ranges.h>

#include <cmath>

#include "core/call.h"

namespace opgate {
namespace {

std::string real_text(double number) {
  if (std::isnan(number)) return "nan";
  std::string text = fmt::format("{}", number);
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

std::string in_quotes(std::string_view text) {
  std::string quoted = "'";
  for (const char letter : text) {
    if (letter == '\'' || letter == '\\') quoted += '\\';
    const auto code = static_cast<unsigned char>(letter);
    quoted += code < 0x20 ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return quoted + "'";
}

}  // namespace

const Literal* Literal::find(std::string_view key) const {
  for (std::size_t i = 0; dict() != nullptr && i < dict()->keys.size(); ++i) {
    if (dict()->keys[i] == key) return &dict()->values[i];
  }
  return nullptr;
}

std::optional<double> Literal::number() const {
  if (const auto* real = std::get_if<double>(&value)) return *real;
  if (const auto* whole = std::get_if<int64_t>(&value)) return static_cast<double>(*whole);
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? 1 : 0;
  return {};
}

std::optional<int64_t> Literal::integer() const {
  if (const auto* whole = std::get_if<int64_t>(&value)) return *whole;
  const auto real = number();
  if (!real || !(std::fabs(*real) <= 0x1p53) || *real != std::trunc(*real)) return {};
  return static_cast<int64_t>(*real);
}

std::string repr(const Literal& literal) {
  std::vector<std::string> parts;
  return std::visit(
      Overloaded{[](std::monostate) -> std::string { return "None"; },
                 [](bool flag) -> std::string { return flag ? "True" : "False"; },
                 [](int64_t whole) { return std::to_string(whole); },
                 [](double real) { return real_text(real); },
                 [](const std::string& text) { return in_quotes(text); },
                 [&](const Literal::Tuple& tuple) {
                   for (const Literal& item : tuple) parts.push_back(repr(item));
                   return fmt::format("({}{})", fmt::join(parts, ", "),
                                      parts.size() == 1 ? "," : "");
                 },
                 [&](const Literal::Dict& dict) {
                   for (std::size_t i = 0; i < dict.keys.size(); ++i)
                     parts.push_back(in_quotes(dict.keys[i]) + ": " + repr(dict.values[i]));
                   return fmt::format("{{{}}}", fmt::join(parts, ", "));
                 }},
      literal.value);
}

}  // namespace opgate
