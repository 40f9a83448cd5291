#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "golden/ensemble/draws.h"
#include "golden/ensemble/ensemble_comparator.h"
#include "golden/ensemble/hull.h"
#include "golden/ensemble/noise.h"

namespace opgate::ensemble {
namespace {

using testing::HasSubstr;

std::vector<double> normal_values(int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<double> values(count);
  std::ranges::generate(values, [&] { return std::normal_distribution<>()(random); });
  return values;
}

// Its reference has one step, whose results have a relative noise of 0.2%.
struct Noisy {
  static constexpr double kNoise = 0.002;

  explicit Noisy(Dims sizes = {4, 6, 300}) : shape(std::move(sizes)) {
    for (unsigned seed = 1; seed <= 48; ++seed) comparator.add_run(1, run(seed).data());
  }

  std::vector<double> run(unsigned seed) const {
    std::vector<double> values(golden.size());
    perturb(golden, values.data(), {.relative = kNoise}, seed * 0x9E3779B9U);
    return values;
  }

  Judgement judge(const std::vector<double>& values) const {
    const std::vector<float> actual(values.begin(), values.end());
    return comparator.judge(actual.data(), {.allowed = 1}, true);
  }

  Dims shape;
  std::vector<double> golden = normal_values(element_count(shape), 0);
  EnsembleComparator comparator{{.dtype = DType::float32, .layout = Layout::dense(shape)}, golden};
};

TEST(Grid, RoundsAsItsDtypeDoes) {
  for (const DType dtype : {DType::bfloat16, DType::float16, DType::float32, DType::int32}) {
    int exponent = 0;
    for (const double draw : normal_values(2000, 1)) {
      const double value = std::ldexp(draw, 12 - exponent++ % 45);
      ASSERT_EQ(Grid::of(dtype).nearest(value), round_to(dtype, value)) << value;
    }
  }
}

TEST(Noise, RoundsToANeighbourWithoutBiasAndLeavesWhatTheGridHolds) {
  const Grid grid = Grid::of(DType::bfloat16);
  const std::vector<double> values = normal_values(100000, 2);
  std::vector<double> rounded(values.size());
  round_at_random(values, rounded.data(), grid, 0, 7);
  double total = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double error =
        (std::fabs(rounded[i]) - std::fabs(values[i])) / grid.last_place(values[i]);
    ASSERT_LT(std::fabs(error), 1);
    total += error;
  }
  EXPECT_NEAR(total / 100000, 0, 0.02);
  std::vector<double> again(values.size());
  round_at_random(rounded, again.data(), grid, 0, 8);
  EXPECT_EQ(again, rounded);
}

TEST(Noise, KeepsTiesMasksAndExactValues) {
  const std::vector<double> values{0.1, 0.1, 0, 1, -HUGE_VAL, 3};
  std::vector<double> moved(values.size());
  perturb(values, moved.data(), {1e-3, 0, 0, Dependence::alike_unless_exact}, 5);
  EXPECT_THAT(moved, testing::ElementsAre(testing::Ne(0.1), moved[0], 0, 1, -HUGE_VAL, 3));
  perturb(values, moved.data(), {1e-3}, 5);
  EXPECT_NE(moved[0], moved[1]);
  EXPECT_NE(moved[5], 3);
}

TEST(Ensemble, PassesFurtherRunsOfItsOwnKind) {
  const Noisy noisy;
  for (unsigned seed = 100; seed < 120; ++seed)
    EXPECT_EQ(noisy.judge(noisy.run(seed)).comparison.reason, "");
}

TEST(Ensemble, SeesFaultsFarBelowOneElementsNoise) {
  const Noisy noisy;
  const auto reason_with = [&](Interval part, double factor) {
    std::vector<double> values = noisy.run(100);
    for (int64_t i = part.first; i < part.end(); ++i) values[i] *= factor;
    return noisy.judge(values).comparison.reason;
  };
  EXPECT_THAT(reason_with({0, 7200}, 1 + Noisy::kNoise / 5),
              testing::ContainsRegex("^it is 0.0[34].*too large"));
  EXPECT_THAT(reason_with({8 * 300, 300}, 1 - Noisy::kNoise), HasSubstr("slice [1, 2] is 0."));
  EXPECT_THAT(reason_with({77, 1}, 1.03), HasSubstr("1 of 7200 elements"));
  EXPECT_THAT(reason_with({77, 1}, NAN), HasSubstr("1 of 7200 elements"));

  std::vector<double> rough(noisy.golden.size());
  perturb(noisy.run(100), rough.data(), {.relative = Noisy::kNoise}, 12345);
  EXPECT_THAT(noisy.judge(rough).comparison.reason, HasSubstr("it has at least 1.4"));
}

TEST(Ensemble, SeesEveryBandOfALargeOutput) {
  const Noisy noisy({1031, 400});
  ASSERT_GT(Slicing(noisy.shape).bands(), 2);
  const auto judge = [&](const std::vector<double>& values) {
    const std::vector<float> actual(values.begin(), values.end());
    return noisy.comparator.judge(actual.data(), {.allowed = 1}, false).comparison;
  };
  std::vector<double> values = noisy.run(100);
  EXPECT_EQ(judge(values).reason, "");
  for (int64_t row = 0; row < 1031; ++row) values[row * 400 + 9] *= 1 + Noisy::kNoise / 2;
  EXPECT_THAT(judge(values).reason, HasSubstr("slice [:, 9] is 0."));
  for (int64_t row = 0; row < 1031; ++row) values[row * 400] = NAN;
  EXPECT_EQ(judge(values).errors, 1031);
}

TEST(Hull, AllowsOnlyWhatLiesBetweenItsRuns) {
  const std::vector<int64_t> golden{63, 5, 0x77};
  const Part part({.layout = Layout::dense({3})});
  Hull hull(part, golden);
  hull.add_run(Dims{64, 5, 0x87}.data());
  EXPECT_EQ(hull.judge(Dims{64, 5, 0x77}.data()).errors, 0);
  EXPECT_EQ(hull.judge(Dims{62, 6, 0x78}.data()).errors, 3);
}

TEST(Draws, TellAnotherSupportFromChance) {
  std::mt19937 random(0);
  const auto draws = [&](int kernels_values) {
    std::vector<int64_t> values(20 * 512);
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = static_cast<int64_t>(random() % (i % 512 < 256 ? 10 : kernels_values));
    return difference_of_draws(values, 256);
  };
  for (int round = 0; round < 20; ++round) EXPECT_EQ(draws(10), "");
  EXPECT_NE(draws(11), "");
}

}  // namespace
}  // namespace opgate::ensemble
