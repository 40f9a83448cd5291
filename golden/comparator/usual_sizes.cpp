#include "golden/comparator/usual_sizes.h"

#include <algorithm>
#include <cmath>

namespace opgate {

std::vector<double> usual_sizes(std::span<const double> values, const Dims& shape) {
  // Short last axes are joined, so that a row has a median worth the name.
  constexpr std::size_t kLeastRow = 8;
  std::size_t length = 1;
  for (auto axis = shape.rbegin(); axis != shape.rend() && length < kLeastRow; ++axis)
    length *= *axis;

  std::vector<double> sizes(values.size());
  std::ranges::transform(values, sizes.begin(),
                         [](double value) { return std::isfinite(value) ? std::fabs(value) : 0; });
  std::vector<double> sorted;
  for (std::size_t first = 0; first < sizes.size(); first += length) {
    const std::span<double> row = std::span(sizes).subspan(first, length);
    sorted.assign(row.begin(), row.end());
    // Zeros and the huge numbers of a mask are no results of arithmetic.
    std::erase_if(sorted, [](double size) { return size == 0 || size > 0x1p100; });
    if (sorted.empty()) continue;
    const auto middle = sorted.begin() + (std::ssize(sorted) - 1) / 2;
    std::ranges::nth_element(sorted, middle);
    for (double& size : row) size = std::max(size, *middle);
  }
  return sizes;
}

}  // namespace opgate
