// Where the errors of an output lie, by the indices of the whole of which it may be a part.
#pragma once

#include "golden/comparator/error_map.h"
#include "golden/comparator/pattern.h"

namespace opgate::ensemble {

// An output, and the part of it that is judged.
struct Part {
  explicit Part(const Tensor& tensor)
      : whole(tensor), window{Dims(tensor.layout.shape.size()), tensor.layout.shape} {}

  Tensor whole;  // dense
  Window window;
};

class Explanation {
 public:
  // Keeps a reference to the part.
  explicit Explanation(const Part& part) : part_(part), pattern_(part.whole), map_(part.whole) {}

  // The index counts within the part, and that of the result within the whole.
  Difference add(int64_t index, double actual, double expected) {
    const auto& [origin, shape] = part_.window;
    int64_t in_whole = 0;
    for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
      in_whole += (index % shape[axis] + origin[axis]) * part_.whole.layout.strides[axis];
    pattern_.add({.index = in_whole, .actual = actual, .expected = expected});
    Difference error = Difference::of(in_whole, actual, expected);
    map_.add(error);
    return error;
  }

  std::string pattern() const { return pattern_.describe(part_.window); }

  void show(Difference worst, Comparison& comparison) const {
    worst.coordinates = coordinates(part_.whole.layout.shape, worst.index);
    comparison.worst = {std::move(worst)};
    comparison.heat_maps = map_.heat_maps();
    comparison.histogram = map_.histogram();
  }

 private:
  const Part& part_;
  ErrorPattern pattern_;
  ErrorMap map_;
};

}  // namespace opgate::ensemble
