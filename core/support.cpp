#include "core/support.h"

#include <algorithm>

namespace opgate {

Strides strides_of(const Layout& layout) {
  if (layout.run_length() >= layout.elements())
    return layout.offset == 0 ? Strides::dense : Strides::contiguous;
  int64_t span = 1;
  for (std::size_t axis = layout.shape.size(); axis-- > 0;) {
    if (layout.shape[axis] == 1) continue;
    const bool is_last = axis + 1 == layout.shape.size();
    if (is_last ? layout.strides[axis] != 1 : layout.strides[axis] < span) return Strides::any;
    span = layout.strides[axis] * layout.shape[axis];
  }
  return Strides::padded;
}

bool SizeRule::allows(int64_t size) const {
  return size >= low && size <= high && size % multiple_of == 0 &&
         (values.empty() || std::ranges::count(values, size) > 0);
}

int64_t SizeRule::nearest(int64_t size) const {
  if (!values.empty()) {
    const auto next = std::ranges::lower_bound(values, size);
    return next != values.end() ? *next : values.back();
  }
  const int64_t wanted = std::min(std::max(size, low), high);
  const int64_t below = wanted / multiple_of * multiple_of;
  return below == wanted || below > high - multiple_of ? below : below + multiple_of;
}

OperatorSupport full_support(const OpSpec& spec) {
  OperatorSupport support;
  for (const Extension& extension : spec.extensions) support.extensions.insert(extension.name);
  return support;
}

}  // namespace opgate
