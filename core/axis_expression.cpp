#include "core/axis_expression.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <stdexcept>

#include "core/text.h"

namespace opgate {

class AxisExpression::Parser {
 public:
  Parser(std::string_view text, std::vector<Token>& postfix) : text_(text), postfix_(postfix) {}

  void parse() {
    constexpr std::size_t kLongest = 200;
    if (text_.size() > kLongest) refuse();
    sum();
    if (!text_.empty()) refuse();
  }

 private:
  [[noreturn]] static void refuse() {
    throw std::invalid_argument("a size is made of names, whole numbers, brackets and + - * /");
  }

  // The next letter, if it is one of these.
  char take(std::string_view letters) {
    text_ = trim(text_);
    if (text_.empty() || letters.find(text_.front()) == std::string_view::npos) return 0;
    const char letter = text_.front();
    text_.remove_prefix(text_.starts_with("//") ? 2 : 1);
    return letter;
  }

  // NOLINTBEGIN(misc-no-recursion): the text's length bounds the depth
  void sum() {
    product();
    while (const char operation = take("+-")) {
      product();
      postfix_.push_back({operation});
    }
  }

  void product() {
    factor();
    while (const char operation = take("*/")) {
      factor();
      postfix_.push_back({operation});
    }
  }

  void factor() {
    if (take("(") != 0) {
      sum();
      if (take(")") == 0) refuse();
      return;
    }
    // A name may be in any script.
    const auto is_letter = [](char letter) {
      return is_word_letter(letter) || (letter & 0x80) != 0;
    };
    const std::string_view word =
        text_.substr(0, std::ranges::find_if_not(text_, is_letter) - text_.begin());
    if (word.empty()) refuse();
    text_.remove_prefix(word.size());
    Token& token = postfix_.emplace_back();
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), token.number);
    if (end == word.data()) {
      token.name = word;
    } else if (error != std::errc() || end != word.data() + word.size()) {
      refuse();
    }
  }
  // NOLINTEND(misc-no-recursion)

  std::string_view text_;
  std::vector<Token>& postfix_;
};

AxisExpression::AxisExpression(std::string_view text) { Parser(text, postfix_).parse(); }

std::vector<std::string> AxisExpression::names() const {
  std::vector<std::string> names;
  for (const Token& token : postfix_) {
    if (!token.name.empty() && std::ranges::count(names, token.name) == 0)
      names.push_back(token.name);
  }
  return names;
}

bool AxisExpression::divides() const {
  return std::ranges::count(postfix_, '/', &Token::operation) > 0;
}

int64_t AxisExpression::at(const AxisSizes& sizes) const {
  const auto value_of = [&](const Token& token) {
    return token.name.empty() ? token.number : sizes.at(token.name);
  };
  if (postfix_.size() == 1) return value_of(postfix_.front());
  constexpr double kLargest = 0x1p53;
  std::vector<double> stack;
  for (const Token& token : postfix_) {
    if (token.operation == 0) {
      stack.push_back(static_cast<double>(value_of(token)));
      continue;
    }
    const double right = stack.back();
    stack.pop_back();
    double& left = stack.back();
    if (token.operation == '+') left += right;
    if (token.operation == '-') left -= right;
    if (token.operation == '*') left *= right;
    if (token.operation == '/') left = right == 0 ? kLargest : std::floor(left / right);
    left = std::clamp(left, -kLargest, kLargest);
  }
  return static_cast<int64_t>(stack.back());
}

int64_t AxisExpression::solved_for(const std::string& name, int64_t wanted, AxisSizes sizes) const {
  if (postfix_.size() == 1) return wanted;
  int64_t low = 0;
  for (int64_t high = int64_t{1} << 48; low < high;) {
    const int64_t middle = sizes[name] = low + (high - low) / 2;
    if (at(sizes) < wanted) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

}  // namespace opgate
