// Where a tensor's elements lie in its storage. A logical index counts the view's elements in
// row-major order, whatever the strides.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace opgate {

using Dims = std::vector<int64_t>;

// Saturates at INT64_MAX, so that a size check sees an overflow as too large.
int64_t element_count(const Dims& shape);
Dims row_major_strides(const Dims& shape);
Dims coordinates(const Dims& shape, int64_t logical_index);
// Python's notation: "(2, 3)", "(2,)", "()".
std::string tuple_text(const Dims& dims);

// Consecutive indices.
struct Interval {
  int64_t first = 0;
  int64_t count = 0;

  int64_t end() const { return first + count; }
  auto operator<=>(const Interval&) const = default;
};

// The parts of [0, size) that no interval covers, in order.
std::vector<Interval> complement(std::vector<Interval> intervals, int64_t size);

// The intervals cut into pieces of at most this length.
std::vector<Interval> in_pieces(const std::vector<Interval>& intervals, int64_t length);

// Strides and offset count elements, and are not negative.
struct Layout {
  Dims shape;
  Dims strides;
  int64_t offset = 0;
  Dims storage_shape;

  static Layout dense(const Dims& shape) { return {shape, row_major_strides(shape), 0, shape}; }

  int64_t elements() const { return element_count(shape); }
  int64_t storage_elements() const { return element_count(storage_shape); }
  // Storage elements up to the end of the view; 0 for an empty view. Saturates.
  int64_t extent() const;
  // The view is made of runs of this many elements that are consecutive in storage too.
  int64_t run_length() const;
  int64_t storage_index(int64_t logical_index) const;
  // Whether two elements of the view share a place. Exact.
  bool overlaps_itself() const;

  // Calls visit(storage_index, logical_interval) for the runs that make up a logical interval.
  template <class Visit>
  void for_each_run(Interval part, const Visit& visit) const {
    const int64_t run = run_length();
    for (int64_t index = part.first; index < part.end();) {
      int64_t place = storage_index(index);
      if (run > 1 || shape.empty()) {
        const int64_t count = std::min(run - index % run, part.end() - index);
        visit(place, Interval{index, count});
        index += count;
        continue;
      }
      // Single elements go a row at a time, which saves the divisions.
      const int64_t end = std::min(part.end(), (index / shape.back() + 1) * shape.back());
      for (; index < end; ++index, place += strides.back()) visit(place, Interval{index, 1});
    }
  }
};

}  // namespace opgate
