// The verdict of docs/verdict.md, for a golden that tells its own rounding noise.
#pragma once

#include <vector>

#include "engine/cases/binding.h"
#include "golden/comparator/comparator.h"

namespace opgate {

// Under a declared 16-bit compute dtype, the strict bound judges in its place.
bool has_modelled_noise(const BoundCase& bound);

// One output's golden and noise, whole.
class ModelledOutput {
 public:
  explicit ModelledOutput(const Tensor& expected);

  // Threads may call this at once, for regions that do not overlap.
  void add(const GoldenRegion& region);
  Comparison judge(const Call& call, const Actual& actual) const;

 private:
  class Ladder;

  const Tensor& expected_;
  std::vector<double> values_;
  std::vector<float> float32_, operands_;
  std::vector<float> shared_;  // by row
};

}  // namespace opgate
