#include "core/layout.h"

#include <fmt/ranges.h>

#include <utility>

namespace opgate {
namespace {

// base + a * b, or INT64_MAX.
int64_t saturating(int64_t base, int64_t a, int64_t b) {
  int64_t result = 0;
  const bool overflow =
      __builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, base, &result);
  return overflow ? INT64_MAX : result;
}

}  // namespace

int64_t element_count(const Dims& shape) {
  int64_t count = 1;
  for (const int64_t dim : shape) count = saturating(0, count, dim);
  return count;
}

Dims row_major_strides(const Dims& shape) {
  Dims strides(shape.size());
  int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = saturating(0, stride, std::max<int64_t>(shape[axis], 1));
  }
  return strides;
}

Dims coordinates(const Dims& shape, int64_t logical_index) {
  Dims position(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    position[axis] = logical_index % shape[axis];
    logical_index /= shape[axis];
  }
  return position;
}

std::string tuple_text(const Dims& dims) {
  return fmt::format("({}{})", fmt::join(dims, ", "), dims.size() == 1 ? "," : "");
}

std::vector<Interval> complement(std::vector<Interval> intervals, int64_t size) {
  std::ranges::sort(intervals);
  std::vector<Interval> gaps;
  int64_t covered = 0;
  for (const Interval& interval : intervals) {
    if (interval.first > covered) gaps.push_back({covered, interval.first - covered});
    covered = std::max(covered, interval.end());
  }
  if (covered < size) gaps.push_back({covered, size - covered});
  return gaps;
}

std::vector<Interval> in_pieces(const std::vector<Interval>& intervals, int64_t length) {
  std::vector<Interval> pieces;
  for (const Interval& interval : intervals) {
    for (int64_t first = interval.first; first < interval.end(); first += length)
      pieces.push_back({first, std::min(length, interval.end() - first)});
  }
  return pieces;
}

int64_t Layout::extent() const {
  if (elements() == 0) return 0;
  int64_t end = saturating(offset, 1, 1);
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    end = saturating(end, shape[axis] - 1, strides[axis]);
  return end;
}

int64_t Layout::run_length() const {
  if (elements() == 0) return 1;
  int64_t run = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] > 1 && strides[axis] != run) break;
    run *= shape[axis];
  }
  return run;
}

int64_t Layout::storage_index(int64_t logical_index) const {
  int64_t index = offset;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    index += logical_index % shape[axis] * strides[axis];
    logical_index /= shape[axis];
  }
  return index;
}

bool Layout::overlaps_itself() const {
  if (elements() == 0) return false;
  if (elements() > extent() - offset) return true;

  // Nested axes cannot overlap: each stride steps over all that the smaller ones reach.
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) axes.emplace_back(strides[axis], shape[axis]);
  }
  std::ranges::sort(axes);
  int64_t reach = 0;
  bool nested = true;
  for (const auto& [stride, size] : axes) {
    nested = nested && stride > reach;
    reach += stride * (size - 1);
  }
  if (nested) return false;

  std::vector<bool> taken(extent());
  for (int64_t index = 0, count = elements(); index < count; ++index) {
    const int64_t place = storage_index(index);
    if (taken[place]) return true;
    taken[place] = true;
  }
  return false;
}

}  // namespace opgate
