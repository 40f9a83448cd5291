#include "graph/views.h"

#include <algorithm>

#include "core/spec_tools.h"

namespace opgate::graph {
namespace {

// Axes are taken in runs with as many elements on both sides. Each run must be dense in itself.
std::optional<Dims> reshaped_strides(const Layout& from, const Dims& shape) {
  Dims strides = row_major_strides(shape);
  if (from.elements() == 0) return strides;
  std::size_t old_end = from.shape.size();
  int64_t left = 1;  // of the run that is being shared out
  int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    while (left % shape[axis] != 0) {
      if (from.shape[--old_end] == 1) continue;
      if (left == 1) stride = from.strides[old_end];
      if (from.strides[old_end] != stride * left) return {};
      left *= from.shape[old_end];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return strides;
}

// What a view covers of each period. Nothing unless its longer strides are multiples of that.
std::optional<Interval> part_of_period(const Layout& layout, int64_t period) {
  Interval part{layout.offset % period, 1};
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.strides[axis] % period != 0)
      part.count += (layout.shape[axis] - 1) * layout.strides[axis];
  }
  return part.end() <= period ? std::optional(part) : std::nullopt;
}

}  // namespace

std::optional<Layout> view_layout(const Node& node, const Dims& shape, const Layout& input) {
  Layout layout = input;
  layout.shape = shape;
  const Dims& numbers = node.numbers;
  if (node.kind == NodeKind::reshape) {
    const auto strides = reshaped_strides(input, shape);
    if (!strides) return {};
    layout.strides = *strides;
  } else if (node.kind == NodeKind::slice) {
    if (layout.elements() > 0) layout.offset += numbers[1] * input.strides[numbers[0]];
    if (shape[numbers[0]] > 1) layout.strides[numbers[0]] *= numbers[3];
  } else if (node.kind == NodeKind::transpose) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      layout.strides[axis] = input.strides[numbers[axis]];
  } else if (node.kind == NodeKind::broadcast) {
    layout.strides.assign(shape.size(), 0);
    for (std::size_t back = 1; back <= input.shape.size(); ++back) {
      if (input.shape[input.shape.size() - back] != 1)
        layout.strides[shape.size() - back] = input.strides[input.shape.size() - back];
    }
  }
  return layout;
}

bool may_overlap(const Layout& a, const Layout& b) {
  if (a.elements() == 0 || b.elements() == 0 || a.extent() <= b.offset || b.extent() <= a.offset)
    return false;
  return std::ranges::none_of(joined(a.strides, b.strides), [&](int64_t period) {
    if (period == 0) return false;
    const auto first = part_of_period(a, period);
    const auto second = part_of_period(b, period);
    return first && second && (first->end() <= second->first || second->end() <= first->first);
  });
}

bool is_same_view(const Layout& a, const Layout& b) {
  bool is_same = a.shape == b.shape && a.offset == b.offset;
  for (std::size_t axis = 0; is_same && axis < a.shape.size(); ++axis)
    is_same = a.shape[axis] == 1 || a.strides[axis] == b.strides[axis];
  return is_same;
}

}  // namespace opgate::graph
