#include "engine/cases/steering.h"

#include <algorithm>
#include <ranges>

namespace opgate {
namespace {

constexpr int64_t kFarthest = 256;

// One axis moves, so that the last of these holds, and the others still do.
void mend(AxisSizes& sizes, const std::vector<const Constraint*>& constraints,
          const std::vector<Axis>& axes) {
  const auto all_hold = [&] {
    return std::ranges::all_of(std::views::reverse(constraints),
                               [&](const Constraint* each) { return each->holds(sizes); });
  };
  for (int64_t distance = 1; distance <= kFarthest; ++distance) {
    for (const Axis& axis : axes) {
      if (!sizes.contains(axis.name)) continue;
      int64_t& size = sizes.at(axis.name);
      const int64_t before = size;
      for (const int64_t other : {before + distance, before - distance}) {
        size = other;
        if (other >= std::max<int64_t>(axis.low, 1) && other <= axis.high && all_hold()) return;
      }
      size = before;
    }
  }
}

}  // namespace

AxisSizes steered(AxisSizes sizes, const std::vector<Constraint>& constraints,
                  const std::vector<Axis>& axes) {
  std::vector<const Constraint*> met;
  for (const Constraint& constraint : constraints) {
    if (!constraint.steers) continue;
    met.push_back(&constraint);
    if (!constraint.holds(sizes)) mend(sizes, met, axes);
  }
  return sizes;
}

}  // namespace opgate
