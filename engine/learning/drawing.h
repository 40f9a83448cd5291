// Data for a call of any size, which keeps what the example shows.
#pragma once

#include <array>
#include <map>

#include "core/generator.h"
#include "engine/learning/model.h"

namespace opgate::learning {

// What a probe does to the data of one tensor.
enum class Pattern : std::uint8_t {
  tiny,
  large,
  far_above,
  far_below,
  early_spike,
  late_spike,
  equal_rows,
  zero_rows,
  ties,
  // Of indices
  ends,
  padding,
  unread_nan,
  // Of lengths
  full,
  shortest,
  tile_edges,
  one_empty,
};
inline constexpr std::array kPatternNames{"tiny",        "large",      "far_above",  "far_below",
                                          "early_spike", "late_spike", "equal_rows", "zero_rows",
                                          "ties",        "ends",       "padding",    "unread_nan",
                                          "full",        "shortest",   "tile_edges", "one_empty"};

using Patterns = std::map<std::size_t, Pattern>;  // by the tensor's place

// Those that keep the tensor legal.
std::vector<Pattern> patterns_for(const TensorModel& tensor);

// Nothing where the sizes leave no room for distinct indices.
std::optional<Drawn> draw(const Model& model, const Dims& sizes, const Patterns& patterns,
                          uint64_t key);

}  // namespace opgate::learning
