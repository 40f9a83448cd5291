#include "golden/ensemble/slices.h"

#include <fmt/ranges.h>

#include <utility>

namespace opgate::ensemble {

Slicing::Slicing(Dims shape) : shape_(std::move(shape)) {
  constexpr int64_t kLeastSlice = 8;
  const int rank = static_cast<int>(shape_.size());
  int leading = rank;
  while (leading > 0 && columns_ < kLeastSlice) columns_ *= shape_[--leading];
  const auto size_of = [&](int first, int end) {
    return element_count({shape_.begin() + first, shape_.begin() + end});
  };
  rows_ = size_of(0, leading);
  const auto add = [&](int first, int last) {
    const Cut cut{first, last, size_of(first, last + 1), size_of(last + 1, leading)};
    const auto is_same = [&](const Cut& each) {
      return each.slices == cut.slices && each.pitch == cut.pitch;
    };
    if (cut.slices > 1 && std::ranges::none_of(cuts_, is_same)) cuts_.push_back(cut);
  };
  // Each axis alone, as for one head; and with those before it, as for one head of one sequence.
  for (int axis = 0; axis < leading && rows_ > 0; ++axis) {
    add(axis, axis);
    add(0, axis);
  }
  if (rows_ >= kLeastSlice && columns_ > 1) cuts_.push_back({leading, rank - 1, columns_, 0});
}

std::string Slicing::name(const Cut& cut, int64_t slice, const Dims& origin) const {
  std::vector<std::string> parts(cut.first_axis, ":");
  for (const int64_t index :
       coordinates({shape_.begin() + cut.first_axis, shape_.begin() + cut.last_axis + 1}, slice))
    parts.push_back(std::to_string(index + origin[parts.size()]));
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

}  // namespace opgate::ensemble
