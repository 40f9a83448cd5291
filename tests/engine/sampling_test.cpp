// The clock here is the test's own.
#include "engine/run/sampling.h"

#include <gtest/gtest.h>

namespace opgate {
namespace {

// Each step takes a millisecond, and the times go round.
Samples samples_of(const std::vector<double>& times, const BenchSettings& settings) {
  std::size_t steps = 0;
  return take_samples([&] { return times[steps++ % times.size()]; }, settings,
                      [&] { return static_cast<double>(steps) / 1000; });
}

TEST(Sampling, StopsEarlyOnLowNoise) {
  const Samples samples = samples_of({100, 101}, {.seconds = 1});
  EXPECT_TRUE(samples.is_settled);
  EXPECT_EQ(samples.times.size(), 180);
}

TEST(Sampling, StopsOnTheBudgetWhereTheNoiseStays) {
  const Samples samples = samples_of({100, 300}, {.seconds = 1});
  EXPECT_FALSE(samples.is_settled);
  EXPECT_EQ(samples.times.size(), 980);
}

TEST(Sampling, TakesEnoughForQuartilesWhateverTheBudget) {
  EXPECT_EQ(samples_of({1}, {.seconds = 1e-3}).times.size(), 5);
}

TEST(Sampling, QuartilesLieBetweenSamples) {
  const auto [lower, median, upper] = Quartiles::of({40, 10, 30, 20});
  EXPECT_EQ((std::array{lower, median, upper}), (std::array{17.5, 25.0, 32.5}));
}

}  // namespace
}  // namespace opgate
