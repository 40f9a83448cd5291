// A recursive-descent parser for the subset of Python that case files use. It evaluates as it goes.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <utility>

#include "core/text.h"
#include "formats/cases/literal_parser.h"

namespace opgate {
namespace {

using Tuple = Literal::Tuple;

constexpr int kMaxDepth = 32;
// What + and * may copy in one cell, counted in values and characters.
constexpr int64_t kMaxCopied = 1'000'000;

int64_t weight(const Literal& literal) {
  int64_t total = 1;
  if (const auto* text = literal.string()) total += std::ssize(*text);
  if (const auto* tuple = literal.tuple()) {
    for (const Literal& item : *tuple) total += weight(item);
  }
  if (const auto* dict = literal.dict()) {
    for (const std::string& key : dict->keys) total += std::ssize(key);
    for (const Literal& item : dict->values) total += weight(item);
  }
  return total;
}

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_space(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }

// Python's int: a bool counts, a float does not.
std::optional<int64_t> exact_integer(const Literal& literal) {
  return std::holds_alternative<double>(literal.value) ? std::nullopt : literal.integer();
}

class Parser {
 public:
  Parser(std::string_view text, int depth) : text_(text), depth_(depth) {}

  Literal parse() { return items('\0', false); }

  NamedValues options() {
    words_are_text_ = true;
    NamedValues found;
    if (!take("(")) fail("expected '('");
    while (!take(")")) {
      Literal value = sum();
      std::string key = "preset";
      if (value.string() != nullptr && take("=")) key = *std::exchange(value, sum()).string();
      if (!found.emplace(key, value).second) fail(fmt::format("{} is given twice", key));
      if (!take(",") && peek() != ')') fail("expected ',' or ')'");
    }
    if (!take_closer('\0')) fail("expected the end");
    return found;
  }

 private:
  [[noreturn]] void fail(std::string_view problem) const {
    const std::string place = at_ < text_.size() ? fmt::format("at character {}, {}", at_ + 1,
                                                               repr(excerpt(text_.substr(at_))))
                                                 : "at the end";
    throw SyntaxError(fmt::format("{} {}", problem, place));
  }

  char peek() {
    while (at_ < text_.size() && is_space(text_[at_])) ++at_;
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  bool take(std::string_view token) {
    if (peek() != token.front() || (token.size() > 1 && !text_.substr(at_).starts_with(token)))
      return false;
    at_ += token.size();
    return true;
  }

  // '\0' stands for the end of the text.
  bool take_closer(char closer) {
    peek();
    return closer == '\0' ? at_ == text_.size() : take({&closer, 1});
  }

  // Values between commas. One value without a comma is just that value, unless it is in a list.
  Literal items(char closer, bool is_list) {
    constexpr std::size_t kUsualSize = 4;
    Tuple tuple;
    tuple.reserve(kUsualSize);
    while (!take_closer(closer)) {
      tuple.push_back(sum());
      if (take(",")) {
        is_list = true;
      } else if (take_closer(closer)) {
        return is_list ? Literal{std::move(tuple)} : std::move(tuple.front());
      } else {
        fail(closer == '\0' ? "expected ',' or the end"
                            : fmt::format("expected ',' or '{}'", closer));
      }
    }
    return {std::move(tuple)};
  }

  Literal list() {
    Literal list = items(']', true);
    list.is_list = true;
    return list;
  }

  Literal dict() {
    Literal::Dict dict;
    std::map<std::string, std::size_t> places;
    while (!take("}")) {
      Literal key = sum();
      if (std::holds_alternative<int64_t>(key.value)) key = {repr(key)};
      if (key.string() == nullptr) fail("expected a quoted key");
      if (!take(":")) fail("expected ':'");
      const auto [place, is_new] = places.try_emplace(*key.string(), dict.keys.size());
      if (is_new) {
        dict.keys.push_back(*key.string());
        dict.values.emplace_back();
      } else {
        dict.repeated_keys.push_back(*key.string());
      }
      dict.values[place->second] = sum();
      if (!take(",") && peek() != '}') fail("expected ',' or '}'");
    }
    return {std::move(dict)};
  }

  Literal sum() {
    Literal left = product();
    while (peek() == '+' || peek() == '-') {
      const char sign = text_[at_++];
      left = combine(sign, left, product());
    }
    return left;
  }

  Literal product() {
    Literal left = unary();
    while (peek() == '*' || peek() == '/' || peek() == '%') {
      const char operation = take("//") ? 'f' : text_[at_++];
      left = combine(operation, left, unary());
    }
    return left;
  }

  Literal unary() {
    if (++depth_ > kMaxDepth) fail(fmt::format("nesting is deeper than {}", kMaxDepth));
    Literal result;
    if (peek() == '-' || peek() == '+') {
      const int64_t sign = text_[at_++] == '-' ? -1 : 1;
      const Literal operand = unary();
      if (!operand.number()) fail("a sign needs a number");
      // Case files write negative zero as -0.
      result =
          sign < 0 && exact_integer(operand) == 0 ? Literal{-0.0} : combine('*', {sign}, operand);
    } else {
      result = atom();
      if (take("**")) result = combine('^', result, unary());
    }
    --depth_;
    return result;
  }

  Literal atom() {
    if (take("(")) return items(')', false);
    if (take("[")) return list();
    if (take("{")) return dict();
    const char first = peek();
    if (first == '\'' || first == '"') return string();
    if (is_digit(first) || first == '.') return number();
    if (!is_word_letter(first)) fail("expected a value");

    const std::size_t start = at_;
    while (at_ < text_.size() && is_word_letter(text_[at_])) ++at_;
    const std::string_view word = text_.substr(start, at_ - start);
    // Spreadsheets write TRUE, and JSON writes true and null.
    const std::string lower = lower_case(word);
    if (lower == "none" || lower == "null") return {};
    if (lower == "true" || lower == "false") return {lower == "true"};
    if (lower == "inf" || lower == "infinity") return {HUGE_VAL};
    if (lower == "nan") return {std::nan("")};
    for (const std::string_view function : {"float", "int", "bool", "str", "tuple", "list"}) {
      if (word == function && take("(")) return convert(function, items(')', true));
    }
    if (words_are_text_) return word;
    at_ = start;
    fail(fmt::format("the name '{}' is unknown (text needs quotes)", excerpt(word)));
  }

  Literal string() {
    const char quote = text_[at_++];
    std::string text;
    while (at_ < text_.size() && text_[at_] != quote) {
      const char letter = text_[at_++];
      text += letter == '\\' && at_ < text_.size() ? escape() : letter;
    }
    if (at_ == text_.size()) fail("expected a closing quote");
    ++at_;
    return {std::move(text)};
  }

  // What follows a backslash. As in Python, an unknown escape keeps its backslash.
  char escape() {
    constexpr std::string_view kEscapes = "\\'\"ntr";
    if (const auto known = kEscapes.find(text_[at_]); known != std::string_view::npos) {
      ++at_;
      return std::string_view("\\'\"\n\t\r")[known];
    }
    const std::string digits(text_.substr(at_ + 1, 2));
    unsigned code = 0;
    if (text_[at_] != 'x' ||
        std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr !=
            digits.data() + 2)
      return '\\';
    at_ += 3;
    return static_cast<char>(code);
  }

  Literal number() {
    const std::size_t start = at_;
    const bool hex = take("0x") || take("0X");
    std::string digits;
    for (; at_ < text_.size(); ++at_) {
      const char letter = text_[at_];
      const bool exponent_sign = !hex && (letter == '+' || letter == '-') &&
                                 (digits.ends_with('e') || digits.ends_with('E'));
      if (!is_word_letter(letter) && letter != '.' && !exponent_sign) break;
      if (letter != '_') digits += letter;
    }
    const char* end = digits.data() + digits.size();
    const auto whole_text = [&](std::from_chars_result result) {
      return result.ptr == end && result.ec == std::errc();
    };
    int64_t whole = 0;
    if (whole_text(std::from_chars(digits.data(), end, whole, hex ? 16 : 10))) {
      if (hex || whole == 0 || digits.front() != '0') return {whole};
      at_ = start;
      fail("an integer starts with 0 (a fraction needs a point, not a comma)");
    }
    double real = 0;
    if (!hex && whole_text(std::from_chars(digits.data(), end, real))) return {real};
    at_ = start;
    fail("expected a number within the range of a double");
  }

  Literal convert(std::string_view function, const Literal& call) {
    if (call.tuple()->size() != 1) fail(fmt::format("{}() takes one argument", function));
    Literal argument = call.tuple()->front();
    if (function == "str" && argument.string() != nullptr) return argument;
    if (function == "str" && argument.number()) return {repr(argument)};
    if ((function == "tuple" || function == "list") && argument.tuple() != nullptr) return argument;
    if (function == "bool" && argument.string() != nullptr) return {!argument.string()->empty()};
    if (argument.string() != nullptr) argument = Parser(*argument.string(), depth_).parse();
    if (const auto real = argument.number()) {
      if (function == "float") return {*real};
      if (function == "bool") return {*real != 0};
      if (const auto whole = exact_integer(argument); function == "int" && whole) return {*whole};
      if (function == "int" && std::fabs(*real) < 0x1p63) return {static_cast<int64_t>(*real)};
    }
    fail(fmt::format("{}() cannot take {}", function, excerpt(repr(argument))));
  }

  // 'f' is floor division and '^' a power.
  Literal combine(char operation, const Literal& left, const Literal& right) {
    if (operation == '*' && right.tuple() != nullptr && left.tuple() == nullptr)
      return combine('*', right, left);
    if (left.tuple() != nullptr) {
      Tuple tuple;
      const auto times = exact_integer(right);
      if (operation == '+' && right.tuple() != nullptr)
        return {appended(appended(tuple, left), right)};
      for (int64_t i = 0; operation == '*' && i < times.value_or(0); ++i) appended(tuple, left);
      if (operation == '*' && times) return {std::move(tuple)};
    }
    const auto a = left.number();
    const auto b = right.number();
    if (!a || !b) fail("arithmetic needs numbers");
    if (*b == 0 && (operation == '/' || operation == 'f' || operation == '%'))
      fail("division by zero");
    const auto whole_a = exact_integer(left);
    const auto whole_b = exact_integer(right);
    if (whole_a && whole_b && operation != '/' && (operation != '^' || *whole_b >= 0))
      return {combine_integers(operation, *whole_a, *whole_b)};
    switch (operation) {
      case '+':
        return {*a + *b};
      case '-':
        return {*a - *b};
      case '*':
        return {*a * *b};
      case '/':
        return {*a / *b};
      case 'f':
        return {std::floor(*a / *b)};
      case '%':
        return {*a - std::floor(*a / *b) * *b};
      default:
        return {std::pow(*a, *b)};
    }
  }

  Tuple& appended(Tuple& tuple, const Literal& more) {
    copied_ += weight(more);
    if (copied_ > kMaxCopied) fail(fmt::format("+ and * make more than {} values", kMaxCopied));
    tuple.insert(tuple.end(), more.tuple()->begin(), more.tuple()->end());
    return tuple;
  }

  int64_t combine_integers(char operation, __int128_t a, __int128_t b) const {
    __int128_t result = 1;
    const auto fits = [&] { return result >= INT64_MIN && result <= INT64_MAX; };
    if (operation == '+') result = a + b;
    if (operation == '-') result = a - b;
    if (operation == '*') result = a * b;
    if (operation == 'f' || operation == '%') {
      const __int128_t quotient = a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
      result = operation == 'f' ? quotient : a - quotient * b;
    }
    // Past 64 steps only the parity matters: any base but -1, 0 and 1 has overflowed.
    const __int128_t steps = b > 64 ? 64 + b % 2 : b;
    for (int step = 0; operation == '^' && step < steps && fits(); ++step) result *= a;
    if (!fits()) fail("an integer is beyond 64 bits");
    return static_cast<int64_t>(result);
  }

  std::string_view text_;
  int depth_;
  std::size_t at_ = 0;
  int64_t copied_ = 0;
  bool words_are_text_ = false;
};

// What word processors and Chinese keyboards put for the signs that a cell needs.
constexpr auto kLookAlikes =
    std::to_array<std::pair<std::string_view, char>>({{"‘", '\''},
                                                      {"’", '\''},
                                                      {"“", '"'},
                                                      {"”", '"'},
                                                      {"„", '"'},
                                                      {"，", ','},
                                                      {"（", '('},
                                                      {"）", ')'},
                                                      {"：", ':'},
                                                      {"−", '-'},
                                                      {"–", '-'},
                                                      {"\xC2\xA0", ' '},
                                                      {"\xE3\x80\x80", ' '}});

}  // namespace

std::string with_plain_signs(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const auto* const sign = std::ranges::find_if(
        kLookAlikes, [&](const auto& each) { return text.starts_with(each.first); });
    plain += sign != kLookAlikes.end() ? sign->second : text.front();
    text.remove_prefix(sign != kLookAlikes.end() ? sign->first.size() : 1);
  }
  return plain;
}

// Look-alikes inside proper quotes are text, so they are replaced only in a cell that needs it.
Literal parse_literal(std::string_view text) {
  try {
    return Parser(text, 0).parse();
  } catch (const SyntaxError&) {
    return Parser(with_plain_signs(text), 0).parse();
  }
}

NamedValues parse_options(std::string_view text) {
  return Parser(with_plain_signs(text), 0).options();
}

Literal literal_or_text(std::string_view text) try {
  return parse_literal(text);
} catch (const SyntaxError&) {
  return text;
}

}  // namespace opgate
