#include "aclnn_api/ops/strided_copy/arguments.h"
#include "aclnn_api/runtime/cpu/row_loops.h"

namespace opgate::acl {

void strided_copy_cpu(const StridedCopyArguments& arguments, const CpuLaunch& launch) {
  const RowSpace<2>& space = arguments.space;
  with_bits_of_size(arguments.element_bytes, [&]<class Bits>(Bits) {
    for_each_span(launch, space.rows, space.columns, 2 * sizeof(Bits),
                  [&](int64_t row, int64_t first, int64_t count) {
                    const auto offsets = space.offsets_of(row);
                    if (arguments.steps == RowSpace<2>::Offsets{1, 1}) {
                      std::copy_n(space.at<Bits>(offsets, arguments.from) + first, count,
                                  space.at<Bits>(offsets, 1 - arguments.from) + first);
                      return;
                    }
                    for (int64_t column = first; column < first + count; ++column)
                      arguments.copy<Bits>(offsets, column);
                  });
  });
}

}  // namespace opgate::acl
