#include "core/text.h"

#include <algorithm>
#include <numeric>

namespace opgate {
namespace {

// Insertions, deletions, changes and swaps of neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> above = row;
  std::vector<std::size_t> two_above = row;
  for (std::size_t i = 1; i <= a.size(); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] =
          std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], two_above[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string letters_of(std::string_view word) {
  std::string letters = lower_case(word);
  std::erase_if(letters,
                [](char letter) { return letter == '_' || letter == '-' || letter == ' '; });
  return letters;
}

std::string_view nearest_word(std::string_view word, const std::vector<std::string_view>& known) {
  constexpr std::size_t kMostEdits = 3;
  const std::string letters = letters_of(word);
  std::string_view nearest;
  std::size_t least = kMostEdits + 1;
  for (const std::string_view candidate : known) {
    const std::string other = letters_of(candidate);
    if (letters.size() > other.size() + kMostEdits || other.size() > letters.size() + kMostEdits)
      continue;
    const std::size_t distance = edit_distance(letters, other);
    if (distance < least && 4 * distance <= std::max(letters.size(), other.size())) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string did_you_mean(std::string_view word, const std::vector<std::string_view>& known) {
  const std::string_view nearest = nearest_word(word, known);
  return nearest.empty() ? "" : "; did you mean '" + std::string(nearest) + "'?";
}

}  // namespace opgate
