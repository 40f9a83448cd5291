// The arguments of a call of any size, which keep what the example shows.
#pragma once

#include "engine/learning/departure.h"

namespace opgate::learning {

struct Drawn {
  // By the tensor's place. One that stays as it is has no data. The others' is made when it is
  // read.
  std::vector<Dims> shapes;
  std::vector<SourcePtr> data;
  std::vector<Reach> reaches;
  std::vector<Dims> lengths;
  NamedValues values;  // those that are not the example's
};

// Nothing where the sizes leave no room for the indices or the lengths. The model must outlive it.
std::optional<Drawn> draw(const Model& model, const Departure& departure, uint64_t key);

// Puts it into a call that has the example's arguments. A tensor of another shape becomes dense.
void put(const Model& model, const Drawn& drawn, Call& call);

// The arguments that are numbers, flags, or tuples of whole numbers.
NamedValues values_in(const Call& call);

// As its golden is to see it.
Tensor without_reach(Tensor tensor);

}  // namespace opgate::learning
