// Counter-based input data. A value depends on its key and logical index alone: not on the
// machine, the threads, the path, the strides or the order of the cases.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/source.h"

namespace opgate {

uint64_t derive_key(uint64_t seed, std::string_view data_key, std::string_view parameter);

// A sequence of draws for small, structured data such as index tensors.
class Random {
 public:
  explicit Random(uint64_t key) : key_(key) {}
  // From low to high, both included.
  int64_t between(int64_t low, int64_t high);
  // `count` distinct numbers below `limit`, in random order, at a cost that `limit` does not raise.
  std::vector<int64_t> distinct(int64_t count, int64_t limit);

 private:
  uint64_t key_;
  uint64_t counter_ = 0;
};

struct ValueRange {
  double low = -2;
  double high = 2;
  std::vector<double> extras;
};

// The normal one is for floats, and is cut off at the bounds, three deviations from its middle.
// The uneven one gives each row and column of floats a size of its own, and forces each value in
// once.
enum class Distribution : std::uint8_t { uniform, normal, uneven };

// Over the closed range. Its bounds and extras are also forced in at a few places. A range that
// spans a float dtype other than float64 is spread evenly over the exponents.
// Throws InvalidCase if the range is reversed or holds no value of an integer dtype.
SourcePtr make_random_source(DType dtype, int64_t elements, const ValueRange& range, uint64_t key,
                             Distribution distribution = Distribution::uniform,
                             int64_t row_length = 0);

}  // namespace opgate
