#include "golden/comparator/ttk_rule.h"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

namespace opgate {
namespace {

// `count` elements, each with this result and this golden.
struct Elements {
  int count;
  double actual, golden;
};

// Each group goes to a rule of its own, as it might on a thread of its own.
bool passes(Standard standard, DType dtype, const std::vector<Elements>& groups,
            bool promote = false) {
  const Criteria criteria = ttk_criteria(standard, dtype, promote);
  TtkRule total(criteria, dtype);
  for (const Elements& group : groups) {
    TtkRule part(criteria, dtype);
    for (int i = 0; i < group.count; ++i) part.add(group.actual, group.golden);
    total.merge(part);
  }
  return total.failure().empty();
}

TEST(Mixed, LetsOnePercentMissUpToItsLimit) {
  const auto check = [](const std::vector<Elements>& groups) {
    return passes(Standard::mixed, DType::bfloat16, groups);
  };
  EXPECT_TRUE(check({{100, 1 + 0x1p-5, 1}}));
  EXPECT_FALSE(check({{100, 1 + 0x1p-5, 1 - 1e-6}}));
  EXPECT_TRUE(check({{99, 1, 1}, {1, 2, 1}}));
  EXPECT_FALSE(check({{98, 1, 1}, {2, 2, 1}}));
  EXPECT_FALSE(check({{99, 1, 1}, {1, 2.125, 1}}));
  // At 256 a last place is 2.
  EXPECT_TRUE(check({{99, 1, 1}, {1, 320, 256}}));
  EXPECT_FALSE(check({{99, 1, 1}, {1, 322, 256}}));
}

TEST(Mixed, TakesOnlyLikeNonFiniteValues) {
  const auto check = [](double actual, double golden) {
    return passes(Standard::mixed, DType::float16, {{999, 1, 1}, {1, actual, golden}});
  };
  EXPECT_TRUE(check(NAN, NAN));
  EXPECT_TRUE(check(HUGE_VAL, 1e5));
  EXPECT_FALSE(check(HUGE_VAL, -1e5));
  EXPECT_FALSE(check(NAN, 1));
}

TEST(Mixed, HoldsFloat64Tighter) {
  EXPECT_TRUE(passes(Standard::mixed, DType::float32, {{1, 1 + 0x1p-20, 1}}));
  EXPECT_FALSE(passes(Standard::mixed, DType::float64, {{1, 1 + 0x1p-20, 1}}));
}

TEST(Close, CountsAStrayNanAsOneMissAndRoundsUnlessPromoted) {
  EXPECT_TRUE(passes(Standard::close, DType::bfloat16, {{999, 1, 1}, {1, NAN, 1}}));
  EXPECT_FALSE(passes(Standard::close, DType::bfloat16, {{998, 1, 1}, {2, NAN, 1}}));
  EXPECT_TRUE(passes(Standard::close, DType::bfloat16, {{1, 1, 1.003}}));
  EXPECT_FALSE(passes(Standard::close, DType::bfloat16, {{1, 1, 1.003}}, true));
}

TEST(StatRelErr, LimitsTheMeanAndTheLargestError) {
  const auto check = [](const std::vector<Elements>& groups) {
    return passes(Standard::stat_rel_err, DType::float32, groups);
  };
  EXPECT_TRUE(check({{10, 1 + 0x1p-14, 1}, {5, NAN, NAN}}));
  EXPECT_FALSE(check({{10, 1 + 0x1.1p-13, 1}, {5, NAN, NAN}}));
  EXPECT_TRUE(check({{99, 1, 1}, {1, 1 + 9 * 0x1p-13, 1}}));
  EXPECT_FALSE(check({{99, 1, 1}, {1, 1 + 11 * 0x1p-13, 1}}));
}

TEST(Cosine, JudgesTheAngleAndTakesZerosForZeros) {
  const auto check = [](const std::vector<Elements>& groups) {
    return passes(Standard::cosine, DType::float64, groups);
  };
  EXPECT_TRUE(check({{1, 1e300, 1e300}, {1, 1.4e299, 0}}));
  EXPECT_FALSE(check({{1, 1e300, 1e300}, {1, 1.5e299, 0}}));
  EXPECT_TRUE(check({{4, 0, 0}}));
  EXPECT_FALSE(check({{4, 0, 1}}));
  EXPECT_FALSE(check({{4, 1, 1}, {1, NAN, 1}}));
}

TEST(Binary, TellsZerosApartAndRulesIntegers) {
  EXPECT_TRUE(passes(Standard::binary, DType::float32, {{1, NAN, NAN}, {1, 1, 1 + 1e-9}}, true));
  EXPECT_FALSE(passes(Standard::binary, DType::float32, {{1, -0.0, 0}}));
  EXPECT_TRUE(passes(Standard::requant, DType::float32, {{1, 2, 1}}));
  EXPECT_FALSE(passes(Standard::requant, DType::float32, {{999, 1, 1}, {1, 2.5, 1}}));
  EXPECT_FALSE(passes(Standard::mixed, DType::int32, {{999, 1, 1}, {1, 10001, 10000}}));
}

}  // namespace
}  // namespace opgate
