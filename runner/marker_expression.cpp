#include "runner/marker_expression.h"

#include <algorithm>
#include <cctype>

#include "core/errors.h"
#include "core/text.h"
#include "formats/cases/columns.h"

namespace opgate {
namespace {

// 0 for a name or a bracket.
int precedence_of(std::string_view token) {
  if (token == "not") return 3;
  if (token == "and") return 2;
  return token == "or" ? 1 : 0;
}

// A word, or any other single character.
std::vector<std::string> marker_tokens(const std::string& text) {
  std::vector<std::string> tokens;
  bool in_word = false;
  for (const char letter : lower_case(text)) {
    const bool is_word = !words_in({&letter, 1}).empty();
    if (is_word && in_word) {
      tokens.back() += letter;
    } else if (std::isspace(static_cast<unsigned char>(letter)) == 0) {
      tokens.emplace_back(1, letter);
    }
    in_word = is_word;
  }
  return tokens;
}

}  // namespace

// The shunting-yard method, so that no depth of brackets can exhaust the stack.
MarkerExpression::MarkerExpression(const std::string& text) {
  const auto refuse = [&](std::string_view rule) {
    throw UsageError("-m is '{}'; {}", excerpt(text), rule);
  };
  std::vector<std::string> waiting;
  const auto emit_from = [&](int precedence) {
    for (; !waiting.empty() && precedence_of(waiting.back()) >= precedence; waiting.pop_back())
      postfix_.push_back(waiting.back());
  };
  bool needs_operand = true;
  for (const std::string& token : marker_tokens(text)) {
    if (needs_operand && (token == "not" || token == "(")) {
      waiting.push_back(token);
    } else if (needs_operand && precedence_of(token) == 0 && !words_in(token).empty()) {
      postfix_.push_back(token);
      needs_operand = false;
    } else if (!needs_operand && (token == "and" || token == "or")) {
      emit_from(precedence_of(token));
      waiting.push_back(token);
      needs_operand = true;
    } else if (emit_from(1); !needs_operand && token == ")" && !waiting.empty()) {
      waiting.pop_back();
    } else {
      refuse(fmt::format("'{}' stands where {} must", excerpt(token),
                         needs_operand ? "a name, 'not' or '('" : "'and' or 'or'"));
    }
  }
  emit_from(1);
  if (needs_operand) refuse("it ends where a name must follow");
  if (!waiting.empty()) refuse("a bracket is not closed");
}

bool MarkerExpression::holds(const std::set<std::string>& markers) const {
  std::vector<bool> values;
  for (const std::string& token : postfix_) {
    if (precedence_of(token) == 0) {
      values.push_back(markers.contains(token));
    } else if (token == "not") {
      values.back().flip();
    } else {
      const bool right = values.back();
      values.pop_back();
      values.back() = token == "and" ? values.back() && right : values.back() || right;
    }
  }
  return values.back();
}

std::set<std::string> MarkerExpression::names() const {
  std::set<std::string> names(postfix_.begin(), postfix_.end());
  std::erase_if(names, [](const std::string& token) { return precedence_of(token) > 0; });
  return names;
}

}  // namespace opgate
