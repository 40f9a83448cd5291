#include "formats/cases/decimal_commas.h"

#include <algorithm>
#include <charconv>
#include <vector>

#include "core/errors.h"
#include "core/text.h"
#include "formats/cases/csv.h"
#include "formats/cases/literal_parser.h"

namespace opgate {
namespace {

std::vector<std::string> split_at(std::string_view text, std::string_view separator) {
  std::vector<std::string> pieces;
  for (std::size_t end = 0; end != std::string_view::npos;) {
    end = text.find(separator);
    pieces.emplace_back(trim(text.substr(0, end)));
    text.remove_prefix(end == std::string_view::npos ? 0 : end + separator.size());
  }
  return pieces;
}

// With its comma as the point.
std::optional<double> decimal_in(std::string text) {
  std::ranges::replace(text, ',', '.');
  if (text.starts_with('+')) text.erase(0, 1);
  double number = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, number);
  return error == std::errc() && end == last ? std::optional(number) : std::nullopt;
}

bool is_rising(const std::string& low, const std::string& high) {
  const auto first = decimal_in(low);
  const auto second = decimal_in(high);
  return first && second && *first < *second;
}

// `text` is what stands between a range's brackets.
bool reads_with_decimal_commas(std::string_view text) {
  std::vector<std::string> items = split_at(text, ",");
  if (items.back().empty()) items.pop_back();
  if (items.size() < 3) return false;
  // The spaces show which commas part the numbers.
  if (const std::vector<std::string> spaced = split_at(text, ", "); spaced.size() > 1)
    return spaced[0] + spaced[1] != items[0] + items[1] && is_rising(spaced[0], spaced[1]);
  // Without any, only a range that makes little sense as it stands is in doubt.
  const bool is_odd = items[0] == "-0" || !is_rising(items[0], items[1]);
  const auto joined = [&](std::size_t first) { return items[first] + "," + items[first + 1]; };
  if (items.size() == 3)
    return is_odd && (is_rising(joined(0), items[2]) || is_rising(items[0], joined(1)));
  const auto extras = items.begin() + 2;
  const bool repeats =
      std::find_first_of(extras, items.end(), items.begin(), extras) != items.end();
  return (is_odd || repeats) && items.size() == 4 && is_rising(joined(0), joined(2));
}

}  // namespace

void refuse_decimal_comma(const CaseRow& row, std::string_view column) {
  const std::string cell = with_plain_signs(row.cell(column));
  const std::size_t comma = cell.find(',');
  if (comma == 0 || comma == std::string_view::npos ||
      cell.find_first_not_of("0123456789 ") != comma)
    return;
  const std::string rest = cell.substr(comma + 1);
  if (!rest.empty() && rest.find_first_not_of("0123456789eE+- ") == std::string_view::npos)
    throw InvalidCase("CASE_FIELD_AMBIGUOUS",
                      "{} is {}; write a point for a decimal comma, or brackets for two values",
                      column, excerpt(row.cell(column)));
}

void refuse_decimal_commas_in_ranges(const CaseRow& row, std::string_view column) {
  const std::string cell = with_plain_signs(row.cell(column));
  for (std::size_t start = 0, end = 0; start < cell.size(); start = end + 1) {
    end = std::min(cell.find_first_of("()[]", start), cell.size());
    if (const std::string_view range = std::string_view(cell).substr(start, end - start);
        reads_with_decimal_commas(range))
      throw InvalidCase("CASE_FIELD_AMBIGUOUS",
                        "{} holds ({}), which may be a range with decimal commas or one with "
                        "extras; write points for the first, or a space after every comma",
                        column, excerpt(range));
  }
}

}  // namespace opgate
