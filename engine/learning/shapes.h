// Chooses the sizes of the probes. They go by counts of elements and steps, and not by the clock.
#pragma once

#include "engine/learning/teacher.h"

namespace opgate::learning {

struct Shape {
  AxisSizes sizes;  // those that are not the base's
  int64_t steps = 0;
};

// Moves the bases from the small sizes at which the axes were found to the example's, as far as
// those are cheap. Says how many steps the reference takes there, if it takes them.
std::optional<int64_t> choose_base(Model& model, const Teacher& teacher);

// About thirty, which the reference takes. One axis moves at a time at first.
std::vector<Shape> choose_shapes(const Model& model, const Teacher& teacher);

// Those that fast paths are made for: the usual widths, and one token to a sequence.
std::vector<Shape> choose_common_shapes(const Model& model, const Teacher& teacher);

// A size beyond 16 bits. Such probes are among the huge ones.
inline constexpr int64_t kLongSize = (1 << 16) + 33;
// One for each axis with which the reference's work grows no more than its size does.
std::vector<Shape> choose_long_shapes(const Model& model, const Teacher& teacher);

// A kernel that counts on as many keys as queries raises on others, unless one of the two is 1.
bool invites_broadcast(const Model& model, const AxisSizes& sizes);

// With one axis at that size or the nearest that is taken, and others where it needs them.
std::optional<Shape> shape_with(const Model& model, const Teacher& teacher, const AxisSizes& moved);

}  // namespace opgate::learning
