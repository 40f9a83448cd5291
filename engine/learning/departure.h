// How a learnt probe differs from the base call. Its label says all of it.
#pragma once

#include <array>
#include <map>

#include "engine/learning/model.h"

namespace opgate::learning {

// What a probe does to the data of a tensor.
enum class Pattern : std::uint8_t {
  tiny,
  large,
  zero_rows,
  far_below,
  far_above,
  late_spike,
  ties,
  early_spike,
  flat_rows,
  equal_rows,
  vast,
  remote,
  small_integers,
  coarse,  // of all tables together, so that they still fit each other
  varied,  // of a constant
  lowest,
  highest,
  any_bits,
  infinite,
  // Of indices
  ends,
  padding,
  shuffled,
  crowded,
  // Of lengths
  at_edges,
  past_edges,
  before_edges,
  full,
  shortest,
  empty,
  reversed,  // of a twin
};
inline constexpr auto kPatternNames = std::to_array<std::string_view>(
    {"tiny",           "large",        "zero_rows", "far_below",  "far_above", "late_spike",
     "ties",           "early_spike",  "flat_rows", "equal_rows", "vast",      "remote",
     "small_integers", "coarse",       "varied",    "lowest",     "highest",   "any_bits",
     "infinite",       "ends",         "padding",   "shuffled",   "crowded",   "at_edges",
     "past_edges",     "before_edges", "full",      "shortest",   "empty",     "reversed"});

inline std::string_view format_as(Pattern pattern) {
  return kPatternNames.at(static_cast<std::size_t>(pattern));
}

// The labels of the base call, of Departure::poisons_unread and of Departure::pads_rows.
inline constexpr std::string_view kDrawn = "drawn", kUnread = "unread_nan",
                                  kPaddedRows = "padded_rows";
// In place of a tensor's place: all free data.
inline constexpr int kAllData = -1;

struct Departure {
  AxisSizes sizes;
  NamedValues values;
  std::optional<DType> dtype;  // in place of each 16-bit one
  // These are by the tensor's place.
  std::map<int, Pattern> patterns;
  std::map<int, Dims> lengths;
  std::map<int, int> reach_bits;  // its rows, or those that it indexes, lie beyond 2^bits
  bool poisons_unread = false;
  bool pads_rows = false;  // of every tensor that may have strides

  // Each of its changes alone.
  std::vector<Departure> parts() const;
  Departure with(Departure other) const;
  Departure without(const Departure& other) const;
  AxisSizes sizes_in(const Model& model) const;
  DType dtype_of(const TensorModel& tensor) const;
  bool operator==(const Departure&) const = default;
};

// Such as "B=17+large:x". It has no comma, so that -t takes it.
std::string label_of(const Model& model, const Departure& departure);
std::optional<Departure> departure_named(const Model& model, std::string_view label);
// In words, for a failure.
std::string differences_of(const Model& model, const Departure& departure);

// Those that keep the tensor legal.
std::vector<Pattern> patterns_for(const TensorModel& tensor);
// Whether that dtype has the range and the digits for it.
bool can_hold(DType dtype, Pattern pattern);

}  // namespace opgate::learning
