#include "core/generator.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "core/errors.h"
#include "instruction_sets.h"

namespace opgate {
namespace {

using enum DType;

std::vector<double> generate(DType dtype, int64_t count, const ValueRange& range, uint64_t key) {
  return make_random_source(dtype, count, range, key)->read_as_double({0, count});
}

TEST(Generator, GivesTheSameValuesHoweverItIsRead) {
  Random random(1);
  for (const DTypeInfo& type : all_dtypes()) {
    const SourcePtr source = make_random_source(type.dtype, 1000, {-3, 50}, 7);
    const std::vector<double> whole = source->read_as_double({0, 1000});
    for (int trial = 0; trial < 200; ++trial) {
      const int64_t first = random.between(0, 1000);
      const int64_t end = random.between(first, 1000);
      ASSERT_EQ(source->read_as_double({first, end - first}),
                std::vector(whole.begin() + first, whole.begin() + end))
          << type.name;
    }
  }
}

TEST(Generator, GivesTheSameValuesOnEveryInstructionSet) {
  for (const DType dtype : {bfloat16, float16, float32}) {
    for (const ValueRange& range : {ValueRange{-3, 50}, {-1e-5, 1e-5}, {-HUGE_VAL, HUGE_VAL}}) {
      const std::vector<double> best = generate(dtype, 20'011, range, 7);
      on_each_instruction_set(
          [&] { EXPECT_TRUE(generate(dtype, 20'011, range, 7) == best) << format_as(dtype); });
    }
  }
}

// A rerun command must give the same data on another machine and in a later release.
TEST(Generator, KeepsItsValues) {
  const uint64_t key = derive_key(0, "case", "x");
  EXPECT_THAT(make_random_source(bfloat16, 1 << 20, {-1, 1}, key)->read_as_double({5, 3}),
              testing::ElementsAre(0.96875, -0.2275390625, -0.83203125));
  EXPECT_THAT(Random(key).distinct(4, 1000), testing::ElementsAre(489, 367, 651, 766));
}

TEST(Generator, IsKeyedBySeedCaseAndParameter) {
  const std::set keys{derive_key(0, "ab", "c"), derive_key(1, "ab", "c"), derive_key(0, "a", "bc"),
                      derive_key(0, "ab", "d")};
  EXPECT_EQ(keys.size(), 4U);
}

TEST(Generator, IsUniformAndUncorrelated) {
  constexpr int64_t kCount = 1 << 18;
  // Five standard deviations, for values of variance 1/3.
  const double limit = 5 / (3 * std::sqrt(kCount));
  for (const DType dtype : {bfloat16, float16, float32}) {
    const std::vector<double> a = generate(dtype, kCount, {-1, 1}, derive_key(0, "case", "a"));
    const std::vector<double> b = generate(dtype, kCount, {-1, 1}, derive_key(0, "case", "b"));
    const auto mean_product = [&](const std::vector<double>& other, int64_t lag) {
      return std::inner_product(a.begin() + lag, a.end(), other.begin(), 0.0) / kCount;
    };
    EXPECT_NEAR(std::reduce(a.begin(), a.end()) / kCount, 0, 2 * limit);
    EXPECT_NEAR(mean_product(a, 0), 1.0 / 3, 0.02);  // the forced bounds add a little
    EXPECT_NEAR(mean_product(b, 0), 0, limit);
    for (const int64_t lag : {1, 2, 8, 16, 128, 16384})
      EXPECT_NEAR(mean_product(a, lag), 0, limit) << lag;
  }
}

TEST(Generator, DoesNotRepeatAfter32Bits) {
  const SourcePtr source = make_random_source(float32, 1LL << 33, {}, 7);
  EXPECT_NE(source->read_as_double({0, 8}), source->read_as_double({1LL << 32, 8}));
}

TEST(Generator, StaysInItsRangeAndForcesBoundsAndExtras) {
  for (const DType dtype : {bfloat16, float16, float32, float64, int8, int64}) {
    const std::vector<double> values = generate(dtype, 64, {-3, 100, {7}}, 7);
    EXPECT_EQ(std::ranges::min(values), -3);
    EXPECT_EQ(std::ranges::max(values), 100);
    EXPECT_THAT(values, testing::Contains(7));
  }
  const std::vector<double> values = generate(float32, 64, {0, 1, {NAN, HUGE_VAL}}, 7);
  EXPECT_THAT(values, testing::Contains(testing::IsNan()));
  EXPECT_THAT(values, testing::Contains(HUGE_VAL));
}

TEST(Generator, RefusesAnEmptyRange) {
  EXPECT_THROW(generate(float32, 1, {2, 1}, 7), InvalidCase);
  EXPECT_THROW(generate(int32, 1, {0.2, 0.8}, 7), InvalidCase);
}

TEST(Random, PicksDistinctNumbers) {
  Random random(1);
  std::vector<int64_t> all = random.distinct(100, 100);
  EXPECT_FALSE(std::ranges::is_sorted(all));
  std::ranges::sort(all);
  for (int64_t i = 0; i < 100; ++i) EXPECT_EQ(all[i], i);
}

TEST(Generator, GivesUnevenRowsMaximaOfTheirOwnInsideTheRange) {
  constexpr int64_t kRows = 64;
  constexpr int64_t kWidth = 4096;
  for (const double low : {-2.0, 1.0}) {
    const auto source = make_random_source(DType::bfloat16, kRows * kWidth, {low, 2}, 7,
                                           Distribution::uneven, kWidth);
    std::set<double> maxima;
    for (int64_t row = 0; row < kRows; ++row) {
      const auto [least, most] =
          std::ranges::minmax(source->read_as_double({row * kWidth, kWidth}));
      EXPECT_GE(least, low);
      maxima.insert(most);
    }
    EXPECT_EQ(*maxima.rbegin(), 2);
    EXPECT_GT(maxima.size(), kRows / 2);
  }
}

TEST(Generator, DrawsATruncatedNormal) {
  constexpr int64_t kCount = 400'000;
  const auto values = make_random_source(DType::float32, kCount, {4, 10}, 1, Distribution::normal)
                          ->read_as_double({0, kCount});
  EXPECT_EQ(std::ranges::min(values), 4);
  EXPECT_EQ(std::ranges::max(values), 10);
  // Of a normal distribution cut at three deviations. The bounds themselves are forced in.
  for (const auto& [limit, share] :
       {std::pair{5.0, 0.0215}, {6.0, 0.1577}, {7.0, 0.5}, {8.5, 0.9344}}) {
    const auto below =
        std::ranges::count_if(values, [&](double value) { return value > 4 && value < limit; });
    EXPECT_NEAR(static_cast<double>(below) / (kCount - 2 * 2048), share, 0.003);
  }
}

TEST(Generator, SpreadsAWholeDtypeOverItsExponents) {
  const auto values = make_random_source(DType::float16, 100'000, {-65504, HUGE_VAL}, 1)
                          ->read_as_double({0, 100'000});
  for (const double low : {-0x1p-13, 0x1p-14, 1.0, 0x1p14}) {
    const auto inside = std::ranges::count_if(
        values, [&](double value) { return value / low >= 1 && value / low < 2; });
    EXPECT_NEAR(static_cast<double>(inside), 96'000 / 60.0, 150);
  }
}

}  // namespace
}  // namespace opgate
