#include "formats/tensors/names.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "formats/files/sha256.h"

namespace opgate {
namespace {

// Reads digits from the front of the text.
std::optional<int64_t> take_number(std::string_view& text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || text.starts_with('-')) return {};
  text.remove_prefix(end - text.data());
  return number;
}

bool take(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

std::optional<Dims> parse_shape(std::string_view text) {
  Dims shape;
  if (text == "scalar") return shape;
  do {
    const auto dim = take_number(text);
    if (!dim) return {};
    shape.push_back(*dim);
  } while (take(text, "x"));
  return text.empty() ? std::optional(shape) : std::nullopt;
}

}  // namespace

std::string folder_name(std::string_view case_name) {
  constexpr std::size_t kLongest = 120;
  std::string name;
  bool in_run = false;
  for (const char letter : case_name) {
    const bool safe = std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' ||
                      letter == '.' || letter == '-';
    if (safe || !in_run) name += safe ? letter : '_';
    in_run = !safe;
  }
  name.erase(0, name.find_first_not_of("._"));
  name.erase(name.find_last_not_of("._") + 1);
  if (name.empty()) name = "case";
  if (name == case_name && name.size() <= kLongest) return name;
  return name.substr(0, 96) + "-" + sha256(case_name).substr(0, 12);
}

std::optional<DataName> DataName::parse(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  const std::size_t digit = name.find_first_of("0123456789");
  if (dot == std::string_view::npos || digit > dot || digit < 2 || name[digit - 1] != '_')
    return {};
  const auto* const format = std::ranges::find(kDumpFormatNames, name.substr(dot + 1));
  DataName parsed{.role = std::string(name.substr(0, digit - 1)),
                  .format = static_cast<DumpFormat>(format - kDumpFormatNames.begin())};
  std::string_view rest = name.substr(digit, dot - digit);
  const auto index = take_number(rest);
  if (parsed.format >= DumpFormat::print || !index || !take(rest, "_")) return {};
  parsed.index = *index;

  // TTK's revisions put one or two underscores before the shape, or no shape at all.
  constexpr std::string_view kShape = "_shape_";
  if (const std::size_t at = rest.find(kShape); at != std::string_view::npos) {
    parsed.shape = parse_shape(rest.substr(at + kShape.size()));
    if (!parsed.shape) return {};
    rest = rest.substr(0, rest.find_last_not_of('_', at) + 1);
  }
  parsed.dtype = rest;
  return parsed;
}

std::string DataName::text() const {
  std::string dims;
  if (shape)
    dims = shape->empty() ? "__shape_scalar" : fmt::format("__shape_{}", fmt::join(*shape, "x"));
  return fmt::format("{}_{}_{}{}.{}", role, index, dtype, dims, name_of(format));
}

}  // namespace opgate
