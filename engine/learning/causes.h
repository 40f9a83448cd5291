// Shrinks a learnt probe that fails, and finds what it needs to fail.
#pragma once

#include <functional>

#include "engine/learning/departure.h"

namespace opgate::learning {

enum class Reaction : std::uint8_t { passes, fails, unknown };

// Something that a size, or a length, must be.
struct Need {
  enum class Kind : std::uint8_t {
    equal,
    at_least,
    at_most,
    multiple,
    no_multiple,
    unlike,
    unequal,
    no_power_of_two
  };

  std::string axis;  // or else one of the lengths of a tensor
  int tensor = -1;
  std::size_t entry = 0;
  Kind kind = Kind::equal;
  int64_t number = 0;
  Dims passes;        // at these, nearby
  std::string other;  // the axis that it is unlike

  bool holds_for(int64_t size, const AxisSizes& sizes) const;
};

struct Cause {
  Departure smallest;
  Departure changes;  // those that it needs, other than sizes and lengths
  std::vector<Need> needs;

  // Whether that probe has all that this failure needs.
  bool covers(const Model& model, const Departure& probe, uint64_t key) const;
  // Such as "fails when `lengths[1]` is a multiple of 16; passes at 15 and 17".
  std::string sentence(const Model& model) const;
  // Python that is false for the calls that have what it needs. Empty if only `skip` can say that.
  std::string assumption(const Model& model) const;
  // The word of the labels that have what it needs.
  std::string skip_word(const Model& model) const;
};

// The data is drawn with that key.
Cause cause_of(const Model& model, const Departure& failing, uint64_t key,
               const std::function<Reaction(const Departure&)>& run);

}  // namespace opgate::learning
