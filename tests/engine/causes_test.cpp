#include "engine/learning/causes.h"

#include <gtest/gtest.h>

#include <bit>

#include "lessons.h"

namespace opgate::learning {
namespace {

using Fault = std::function<bool(const Departure&, const Drawn&)>;

// Shrinks the last planned probe that has the fault, and sees that its cause covers just those.
Cause cause_in(const Model& model, const Fault& fault) {
  const auto fails = [&](const Departure& each) {
    return fault(each, draw(model, each, 0).value_or(Drawn()));
  };
  std::vector<Departure> planned;
  Departure failing;
  for (const std::string& label : model.probes) {
    planned.push_back(departure_named(model, label).value_or(Departure()));
    if (fails(planned.back())) failing = planned.back();
  }
  EXPECT_TRUE(fails(failing));
  Cause cause = cause_of(model, failing, 0, [&](const Departure& each) {
    return fails(each) ? Reaction::fails : Reaction::passes;
  });
  EXPECT_TRUE(fails(cause.smallest));
  for (const Departure& each : planned) {
    if (std::ranges::any_of(each.sizes, [](const auto& size) { return size.second == 0; }))
      continue;
    EXPECT_EQ(cause.covers(model, each, 0), fails(each)) << label_of(model, each);
  }
  return cause;
}

Model of_a_product() { return learn(lesson_of(product, {noise({8, 64}), noise({64, 24})})); }

TEST(Cause, NamesALengthAtATilesEdge) {
  const Model model = learn(lesson_of(ragged_sums, {noise({3, 50}), wholes({5, 47, 9})}));
  const Cause cause = cause_in(model, [](const Departure& /*departure*/, const Drawn& drawn) {
    return std::ranges::any_of(drawn.lengths[1],
                               [](int64_t each) { return each > 0 && each % 16 == 0; });
  });
  EXPECT_EQ(cause.sentence(model), "fails when `b[0]` is a multiple of 16; passes at 15 and 17");
  EXPECT_EQ(cause.assumption(model), "(b % 16 != 0).all()");
}

TEST(Cause, FindsAThresholdExactly) {
  const Model model = of_a_product();
  for (const int64_t limit : {65, 100, 128, 777}) {
    const Cause cause = cause_in(model, [&](const Departure& /*departure*/, const Drawn& drawn) {
      return drawn.shapes[0][1] > limit;
    });
    EXPECT_EQ(cause.assumption(model), "a.shape[1] < " + std::to_string(limit + 1));
    EXPECT_EQ(cause.smallest.sizes, (AxisSizes{{"A", 1}, {"B", limit + 1}, {"C", 1}}));
  }
}

TEST(Cause, FindsTheTileWhoseTailIsLost) {
  const Model model = of_a_product();
  for (const int64_t tile : {4, 16, 64}) {
    const Cause cause = cause_in(model, [&](const Departure& /*departure*/, const Drawn& drawn) {
      return drawn.shapes[0][1] % tile != 0;
    });
    EXPECT_EQ(cause.assumption(model), "a.shape[1] % " + std::to_string(tile) + " == 0");
  }
}

TEST(Cause, SeesThatOnlyPowersOfTwoWork) {
  const Model model = of_a_product();
  const Cause cause = cause_in(model, [](const Departure& /*departure*/, const Drawn& drawn) {
    return !std::has_single_bit(static_cast<uint64_t>(drawn.shapes[0][1]));
  });
  EXPECT_EQ(cause.assumption(model), "a.shape[1] & (a.shape[1] - 1) == 0");
}

TEST(Cause, DoesNotBlameAnAxisThatOnlyShowsAWeakFault) {
  const Model model = of_a_product();
  const auto react = [&](const Departure& each) {
    const AxisSizes sizes = each.sizes_in(model);
    return sizes.at("A") >= 30 || sizes.at("B") <= 4 ? Reaction::fails : Reaction::passes;
  };
  const Cause cause = cause_of(model, {.sizes = {{"A", 67}}}, 0, react);
  EXPECT_EQ(cause.assumption(model), "a.shape[1] > 4");
}

TEST(Cause, SeesThatOnlyOneSizeWorks) {
  const Model model = of_a_product();
  const Cause cause = cause_in(model, [](const Departure& /*departure*/, const Drawn& drawn) {
    return drawn.shapes[0][1] != 64;
  });
  EXPECT_EQ(cause.sentence(model), "fails when `a.shape[1]` is not 64; passes at 64");
}

TEST(Cause, TriesNothingFarLargerThanTheFailure) {
  const Model model = learn(lesson_of(product, {noise({16, 16}), noise({16, 16}, -900)}));
  cause_of(model, {.sizes = {{"B", 4099}}}, 0, [&](const Departure& each) {
    EXPECT_LE(model.elements_at(each.sizes_in(model)), 1 << 19);
    return each.sizes_in(model).at("B") > 128 ? Reaction::fails : Reaction::passes;
  });
}

TEST(Cause, KeepsOnlyTheValuesThatMatter) {
  const Model model = of_a_product();
  const Cause cause = cause_in(model, [](const Departure& departure, const Drawn& /*drawn*/) {
    return departure.patterns.contains(1) && departure.patterns.at(1) == Pattern::large;
  });
  EXPECT_EQ(cause.sentence(model), "fails when `b` is many times larger");
  EXPECT_EQ(cause.skip_word(model), "large:b");
}

}  // namespace
}  // namespace opgate::learning
