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

}  // namespace opgate
