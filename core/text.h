#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opgate {

// ASCII letters only.
std::string lower_case(std::string_view text);
// In lower case and without separators, so that "Scale value" and scaleValue are the same word.
std::string letters_of(std::string_view word);

// The known word that this one is a misspelling of. Empty if none is near.
std::string_view nearest_word(std::string_view word, const std::vector<std::string_view>& known);
// "; did you mean 'x'?", or nothing.
std::string did_you_mean(std::string_view word, const std::vector<std::string_view>& known);

inline bool is_word_letter(char letter) {
  return (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') ||
         (letter >= 'A' && letter <= 'Z') || letter == '_';
}

std::string_view trim(std::string_view text);
// The trimmed items that are not empty.
std::vector<std::string> split_list(std::string_view text, std::string_view separators = ",");

inline std::string_view first_line(std::string_view text) {
  return text.substr(0, text.find('\n'));
}
// The text, cut short for use in a message.
std::string excerpt(std::string_view text);

// The time now, as in 2026-01-31T12:00:00Z.
std::string timestamp();

}  // namespace opgate
