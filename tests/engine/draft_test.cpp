#include "engine/cases/draft.h"

#include <gtest/gtest.h>

#include "engine/cases/support.h"

namespace opgate {
namespace {

TEST(Spacing, GivesBackTheLayoutThatItWasTakenFrom) {
  Random random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const int64_t rank = random.between(0, 4);
    Spacing spacing{.order = random.distinct(rank, rank), .offset = random.between(0, 3)};
    Dims shape;
    for (int64_t axis = 0; axis < rank; ++axis) {
      shape.push_back(random.between(2, 5));
      spacing.gaps.push_back(random.between(Spacing::kBroadcast, 3));
    }
    const Layout layout = spacing.layout_for(shape);
    ASSERT_LE(layout.extent(), layout.storage_elements());
    ASSERT_EQ(layout.overlaps_itself(), std::ranges::count(spacing.gaps, Spacing::kBroadcast) > 0);
    const Layout again = Spacing::of(layout).layout_for(shape);
    ASSERT_EQ(again.strides, layout.strides);
    ASSERT_EQ(again.offset, layout.offset);
  }
}

TEST(SizeRule, FindsTheNextAllowedSizeElseTheLargest) {
  for (const SizeRule& rule :
       {SizeRule{.values = {4, 9, 30}}, {.low = 5, .high = 42, .multiple_of = 8}, {.high = 7}}) {
    Dims allowed;
    for (int64_t size = 1; size < 60; ++size) {
      if (rule.allows(size)) allowed.push_back(size);
    }
    for (int64_t size = 1; size < 60; ++size) {
      const auto next = std::ranges::lower_bound(allowed, size);
      ASSERT_EQ(rule.nearest(size), next != allowed.end() ? *next : allowed.back()) << size;
    }
  }
}

}  // namespace
}  // namespace opgate
