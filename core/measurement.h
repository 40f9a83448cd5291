// What --bench is told, and what it finds.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace opgate {

// `replay` plans once, and on a GPU launches a captured graph.
enum class BenchMode : std::uint8_t { eager, replay };
inline constexpr std::array kBenchModeNames{"eager", "replay"};
enum class CacheState : std::uint8_t { warm, cold };
inline constexpr std::array kCacheStateNames{"warm", "cold"};

struct BenchSettings {
  bool is_on = false;
  BenchMode mode = BenchMode::eager;
  CacheState cache = CacheState::warm;
  double seconds = 1;    // the budget of one case on one leg
  double noise = 0.005;  // the relative error of the median that is low enough
};

// Times are microseconds on the host's clock.
struct Measurement {
  int64_t samples = 0;      // 0 if nothing was measured
  bool is_settled = false;  // it stopped on low noise, and not on the budget
  // From the launch to the end of the work.
  double median = 0, lower_quartile = 0, upper_quartile = 0;
  double planning = 0;  // the median; 0 where a path plans inside its call
  int64_t bytes = 0;
  double ceiling = 0;  // the least time in which the machine moved that many
  BenchMode mode = BenchMode::eager;
  CacheState cache = CacheState::warm;
  int threads = 0;
  std::string platform;  // the instruction set or the GPU, and the framework
  std::string operator_name;
};

}  // namespace opgate
