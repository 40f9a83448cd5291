// Where the errors of one output lie and how large they are, in a form that can be drawn.
#pragma once

#include <vector>

#include "core/call.h"
#include "core/comparison.h"

namespace opgate {

class ErrorMap {
 public:
  // Keeps a reference to the tensor.
  explicit ErrorMap(const Tensor& tensor) : tensor_(tensor) {}

  void add(const Difference& error);
  void merge(const ErrorMap& other);

  // Both are empty without an error. The maps are of the first two axes, and of the last two.
  const std::vector<HeatMap>& heat_maps() const { return maps_; }
  const std::vector<int64_t>& histogram() const { return histogram_; }

 private:
  void start();
  HeatMap::Side side(int axis) const;
  int64_t cell_on(const HeatMap::Side& side, int64_t index) const;

  const Tensor& tensor_;
  Dims pitches_;
  std::vector<HeatMap> maps_;
  std::vector<int64_t> histogram_;
};

}  // namespace opgate
