#include "engine/learning/departure.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "core/number_text.h"
#include "core/text.h"

namespace opgate::learning {
namespace {

constexpr auto kMeanings = std::to_array<std::string_view>(
    {"is many times smaller",
     "is many times larger",
     "has rows of zeros",
     "lies far below zero",
     "lies far above zero",
     "has one very large value at its end",
     "has many equal values",
     "has one very large value at its start",
     "has rows of one value each",
     "has equal rows",
     "is beyond the range of float16",
     "lies thousands of times its spread below zero",
     "holds small whole numbers",
     "has the first half of each table, stretched",
     "is not constant",
     "holds only its lowest value",
     "holds only its highest value",
     "holds any whole numbers within its range",
     "holds minus infinity, which the reference tests for",
     "names the first and the last slot",
     "holds padding",
     "is in another order",
     "names only a few slots",
     "has lengths at the edges of tiles or pages",
     "has lengths just past the edges of tiles or pages",
     "has lengths just short of the edges of tiles or pages",
     "has the longest lengths",
     "has the shortest lengths",
     "has empty sequences",
     "has its lengths in the other order than the tensor that it equals"});
static_assert(kMeanings.size() == kPatternNames.size());

std::string word_of(std::string text) {
  std::erase_if(text, [](char letter) { return letter == ',' || letter == '+' || letter == ' '; });
  return text;
}

std::optional<Literal> literal_in(std::string_view text) {
  if (text == "True" || text == "False") return Literal(text == "True");
  if (const auto whole = number_in<int64_t>(text)) return Literal(*whole);
  if (const auto real = number_in<double>(text)) return Literal(*real);
  return {};
}

std::optional<Departure> assignment_named(const Model& model, std::string_view name,
                                          std::string_view value) {
  static constexpr int64_t kLongest = 1 << 24;
  const auto size_in = [](std::string_view text) {
    const auto size = number_in<int64_t>(text);
    return size >= 0 && size <= kLongest ? size : std::nullopt;
  };
  if (std::ranges::count(model.axes, name, &FreeAxis::name) > 0 && size_in(value))
    return Departure{.sizes = {{std::string(name), size_in(value).value_or(0)}}};
  if (const auto literal = literal_in(value); literal && model.values.contains(std::string(name)))
    return Departure{.values = {{std::string(name), *literal}}};
  for (int place = 0; place < std::ssize(model.tensors); ++place) {
    if (!model.tensors[place].has_lengths() || word_of(model.tensors[place].name) != name) continue;
    Dims lengths;
    for (const std::string& item : split_list(value, "/"))
      lengths.push_back(size_in(item).value_or(-1));
    if (std::ranges::count(lengths, -1) == 0) return Departure{.lengths = {{place, lengths}}};
  }
  return {};
}

std::optional<Departure> part_named(const Model& model, std::string_view word) {
  std::vector<Departure> known{{}, {.poisons_unread = true}, {.pads_rows = true}};
  for (const DType dtype : {DType::bfloat16, DType::float16, DType::float32})
    known.push_back({.dtype = dtype});
  const auto* const pattern = std::ranges::find(kPatternNames, word.substr(0, word.find(':')));
  const auto named = static_cast<Pattern>(pattern - kPatternNames.begin());
  if (named <= Pattern::coarse) known.push_back({.patterns = {{kAllData, named}}});
  for (int place = 0; place < std::ssize(model.tensors); ++place) {
    if (std::ranges::count(patterns_for(model.tensors[place]), named) > 0)
      known.push_back({.patterns = {{place, named}}});
    for (const int bits : word.starts_with("huge") ? std::vector{31, 32} : std::vector<int>())
      known.push_back({.reach_bits = {{place, bits}}});
  }
  for (const Departure& each : known) {
    if (label_of(model, each) == word) return each;
  }
  const std::size_t sign = word.rfind('=');
  if (sign == std::string_view::npos) return {};
  return assignment_named(model, word.substr(0, sign), word.substr(sign + 1));
}

std::vector<Pattern> patterns_of_indices(const TensorModel& tensor) {
  using enum Pattern;
  // A position, which indexes nothing.
  if (tensor.bound.empty())
    return tensor.has_declared_range ? std::vector<Pattern>() : std::vector{large};
  std::vector<Pattern> patterns;
  if (tensor.apart_from < 0) patterns.push_back(ends);
  if (tensor.padding) patterns.push_back(padding);
  if (tensor.order == Order::consecutive) patterns.push_back(shuffled);
  if (tensor.repeats != Repeats::never || tensor.may_share) patterns.push_back(crowded);
  return patterns;
}

std::vector<Pattern> patterns_of_data(const TensorModel& tensor) {
  using enum Pattern;
  if (tensor.triangle) return {};
  // A decay may be of any size. A mask, or a table of sines, may not.
  if (tensor.content == Content::table) {
    const bool is_decay = tensor.sorted.back() <= 0 && !tensor.has_declared_range &&
                          std::ranges::count(tensor.sorted, tensor.sorted.front()) == 1;
    return is_decay ? std::vector{tiny, large} : std::vector<Pattern>();
  }
  if (tensor.is_constant()) {
    const bool may_vary = is_float(tensor.dtype) || tensor.dtype == DType::boolean ||
                          (element_bytes(tensor.dtype) >= 4 && element_count(tensor.shape) == 1);
    return may_vary && !tensor.has_declared_range ? std::vector{varied} : std::vector<Pattern>();
  }
  // So many whole numbers may be packed fields, of which the example lacks some values.
  if (!is_float(tensor.dtype) && tensor.sorted.back() - tensor.sorted.front() > 64)
    return {lowest, highest, any_bits};
  // Codes and block scales go to the ends of their dtype.
  if (tensor.is_free_float8()) return {tiny, large, lowest, highest, ties, equal_rows};
  if (tensor.content == Content::levels) return {lowest, highest};
  if (!tensor.may_be_scaled()) return {ties, equal_rows};
  // A share or a probability stays below 1.
  if (tensor.sorted.front() >= 0 && tensor.sorted.back() <= 1) return {tiny, ties, highest};
  if (!tensor.is_signed()) return {tiny, large, ties};
  return {tiny,        large,     zero_rows,  far_below, far_above, late_spike,     ties,
          early_spike, flat_rows, equal_rows, vast,      remote,    small_integers, infinite};
}

}  // namespace

std::vector<Departure> Departure::parts() const {
  std::vector<Departure> found;
  found.reserve(reach_bits.size() + patterns.size() + values.size() + lengths.size() +
                sizes.size());
  for (const auto& each : reach_bits) found.push_back({.reach_bits = {each}});
  if (dtype) found.push_back({.dtype = dtype});
  for (const auto& each : patterns) found.push_back({.patterns = {each}});
  for (const auto& each : values) found.push_back({.values = {each}});
  if (poisons_unread) found.push_back({.poisons_unread = true});
  if (pads_rows) found.push_back({.pads_rows = true});
  for (const auto& each : lengths) found.push_back({.lengths = {each}});
  for (const auto& each : sizes) found.push_back({.sizes = {each}});
  return found;
}

Departure Departure::with(Departure other) const {
  other.sizes.insert(sizes.begin(), sizes.end());
  other.values.insert(values.begin(), values.end());
  other.patterns.insert(patterns.begin(), patterns.end());
  other.lengths.insert(lengths.begin(), lengths.end());
  other.reach_bits.insert(reach_bits.begin(), reach_bits.end());
  if (!other.dtype) other.dtype = dtype;
  other.poisons_unread |= poisons_unread;
  other.pads_rows |= pads_rows;
  return other;
}

Departure Departure::without(const Departure& other) const {
  Departure rest;
  const std::vector<Departure> dropped = other.parts();
  for (const Departure& part : parts()) {
    if (std::ranges::count(dropped, part) == 0) rest = rest.with(part);
  }
  return rest;
}

AxisSizes Departure::sizes_in(const Model& model) const {
  AxisSizes all = sizes;
  all.merge(model.sizes(&FreeAxis::base));
  return all;
}

DType Departure::dtype_of(const TensorModel& tensor) const {
  const bool is_narrow = tensor.dtype == DType::bfloat16 || tensor.dtype == DType::float16;
  return is_narrow ? dtype.value_or(tensor.dtype) : tensor.dtype;
}

std::string label_of(const Model& model, const Departure& departure) {
  const auto name_of = [&](int place) { return word_of(model.tensors[place].name); };
  std::vector<std::string> words;
  for (const auto& [axis, size] : departure.sizes) {
    if (size != model.axis(axis).base) words.push_back(fmt::format("{}={}", axis, size));
  }
  for (const auto& [place, lengths] : departure.lengths)
    words.push_back(fmt::format("{}={}", name_of(place), fmt::join(lengths, "/")));
  for (const auto& [name, value] : departure.values)
    words.push_back(word_of(name + "=" + repr(value)));
  for (const auto& [place, pattern] : departure.patterns)
    words.push_back(fmt::format("{}{}", pattern, place == kAllData ? "" : ":" + name_of(place)));
  if (departure.poisons_unread) words.emplace_back(kUnread);
  if (departure.pads_rows) words.emplace_back(kPaddedRows);
  if (departure.dtype) words.push_back(fmt::to_string(*departure.dtype));
  for (const auto& [place, bits] : departure.reach_bits)
    words.push_back(fmt::format("huge{}:{}", bits, name_of(place)));
  return words.empty() ? std::string(kDrawn) : fmt::format("{}", fmt::join(words, "+"));
}

std::optional<Departure> departure_named(const Model& model, std::string_view label) {
  Departure departure;
  for (const std::string& word : split_list(label, "+")) {
    const auto part = part_named(model, word);
    if (!part) return {};
    departure = departure.with(*part);
  }
  return departure;
}

std::string differences_of(const Model& model, const Departure& departure) {
  const auto name_of = [&](int place) {
    return place == kAllData ? "all data" : fmt::format("`{}`", model.tensors[place].name);
  };
  std::vector<std::string> parts;
  parts.reserve(departure.parts().size());
  for (const auto& [place, pattern] : departure.patterns)
    parts.push_back(
        fmt::format("{} {}", name_of(place), kMeanings.at(static_cast<std::size_t>(pattern))));
  for (const auto& [place, lengths] : departure.lengths)
    parts.push_back(fmt::format("{} gives the lengths {}", name_of(place), lengths));
  for (const auto& [name, value] : departure.values)
    parts.push_back(
        fmt::format("`{}` is {}, not {}", name, repr(value), repr(model.values.at(name))));
  if (departure.poisons_unread) parts.emplace_back("NaN lies where the reference does not read");
  if (departure.pads_rows)
    parts.emplace_back("the rows lie apart, as in a slice of a wider tensor");
  if (departure.dtype) parts.push_back(fmt::format("the 16-bit tensors are {}", *departure.dtype));
  for (const auto& [place, bits] : departure.reach_bits)
    parts.push_back(fmt::format("the offsets of {} pass 2^{}", name_of(place), bits));
  // A tensor is named only for an axis that no earlier one has shown.
  std::set<std::string> shown;
  for (const TensorModel& tensor : model.tensors) {
    const std::size_t before = shown.size();
    for (const std::string& axis : tensor.axes) {
      for (const std::string& name : AxisExpression(axis).names()) {
        if (departure.sizes_in(model).at(name) != model.axis(name).example) shown.insert(name);
      }
    }
    if (const Dims shape = tensor.shape_at(departure.sizes_in(model));
        shown.size() > before && shape != tensor.shape)
      parts.push_back(fmt::format("`{}` has the shape {}, not {}", tensor.name, tuple_text(shape),
                                  tuple_text(tensor.shape)));
  }
  return parts.empty() ? "the data is drawn anew, like the example's"
                       : fmt::format("{}", fmt::join(parts, "; "));
}

std::vector<Pattern> patterns_for(const TensorModel& tensor) {
  using enum Pattern;
  if (tensor.twin >= 0 && tensor.has_lengths()) return {reversed};
  if (tensor.twin >= 0 || tensor.role == Role::output || tensor.content == Content::given)
    return {};
  // A count within other lengths has been seen to work from 1 on.
  if (tensor.has_lengths() && tensor.bound.empty()) return {full, shortest};
  if (tensor.has_lengths() || tensor.content == Content::prefixes)
    return {at_edges, past_edges, before_edges, full, shortest, empty};
  return tensor.content == Content::index ? patterns_of_indices(tensor) : patterns_of_data(tensor);
}

bool can_hold(DType dtype, Pattern pattern) {
  return pattern == Pattern::remote ? element_bytes(dtype) >= 4
                                    : pattern != Pattern::vast || dtype != DType::float16;
}

}  // namespace opgate::learning
