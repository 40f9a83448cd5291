#include "core/text.h"

#include <algorithm>
#include <array>
#include <ctime>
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

std::string_view trim(std::string_view text) {
  const auto is_graphic = [](char letter) { return letter > ' ' && letter < 0x7F; };
  while (!text.empty() && !(is_graphic(text.front()) && is_graphic(text.back()))) {
    const std::size_t size = text.size();
    // The last are a no-break, a zero-width and a Chinese space, and the mark that joining files
    // leaves.
    for (const std::string_view blank :
         {" ", "\t", "\r", "\n", "\xC2\xA0", "\xE2\x80\x8B", "\xE3\x80\x80", "\xEF\xBB\xBF"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
    if (text.size() == size) break;
  }
  return text;
}

std::vector<std::string> split_list(std::string_view text, std::string_view separators) {
  std::vector<std::string> items;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, start), text.size());
    if (const std::string_view item = trim(text.substr(start, end - start)); !item.empty())
      items.emplace_back(item);
    start = end + 1;
  }
  return items;
}

std::string excerpt(std::string_view text) {
  std::size_t length = 80;
  if (text.size() <= length) return std::string(text);
  while (length > 0 && (text[length] & 0xC0) == 0x80) --length;  // not inside a UTF-8 sequence
  return std::string(text.substr(0, length)) + "...";
}

std::string timestamp() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", gmtime_r(&now, &parts))};
}

}  // namespace opgate
