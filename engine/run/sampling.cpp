#include "engine/run/sampling.h"

#include <algorithm>
#include <cmath>

#include "core/stopwatch.h"

namespace opgate {
namespace {

// Quartiles need this many, whatever the budget.
constexpr std::size_t kFewestSamples = 5;
constexpr std::size_t kFewestToSettle = 20;
constexpr std::size_t kMostSamples = 1'000'000;
// Of the budget: for warming up, and before a low noise is believed.
constexpr double kWarmUpShare = 0.02;
constexpr double kLeastShare = 0.2;

}  // namespace

Quartiles Quartiles::of(std::vector<double> samples) {
  std::ranges::sort(samples);
  const auto at = [&](double share) {
    const double place = share * static_cast<double>(samples.size() - 1);
    return std::lerp(samples[static_cast<std::size_t>(place)],
                     samples[static_cast<std::size_t>(std::ceil(place))],
                     place - std::floor(place));
  };
  return {at(0.25), at(0.5), at(0.75)};
}

Samples take_samples(const std::function<double()>& step, const BenchSettings& settings,
                     const std::function<double()>& clock) {
  do {
    step();
  } while (clock() < kWarmUpShare * settings.seconds);
  Samples samples;
  std::vector<double>& times = samples.times;
  for (std::size_t next_look = kFewestToSettle;
       !samples.is_settled && times.size() < kMostSamples;) {
    times.push_back(step());
    const double seconds = clock();
    if (times.size() >= kFewestSamples && seconds >= settings.seconds) break;
    if (times.size() < next_look || seconds < kLeastShare * settings.seconds) continue;
    next_look = times.size() * 5 / 4;
    // The standard error of a median is about this.
    const auto [lower, median, upper] = Quartiles::of(times);
    samples.is_settled =
        (upper - lower) / std::sqrt(static_cast<double>(times.size())) <= settings.noise * median;
  }
  return samples;
}

Samples take_samples(const std::function<double()>& step, const BenchSettings& settings) {
  const Stopwatch watch;
  return take_samples(step, settings, [&] { return watch.seconds(); });
}

}  // namespace opgate
