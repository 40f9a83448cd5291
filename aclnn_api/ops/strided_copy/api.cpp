#include "aclnn_api/ops/strided_copy/arguments.h"
#include "aclnn_api/runtime/context.h"
#include "aclnn_api/runtime/kernels.h"
#include "aclnn_api/runtime/operand.h"
#include "opgate_ext.h"

namespace opgate::acl {
namespace {

constexpr std::size_t kMaxCopyRank = 16;
// A wider element goes in parts.
constexpr int64_t kWidestUnit = 4;

// A kernel takes kMaxRank axes, so those before `axis` are walked here.
void copy_from_axis(Stream& stream, const Operand& from, const Operand& to, std::size_t axis,
                    std::array<std::byte*, 2> data) {
  const auto bytes = static_cast<int64_t>(aclDataTypeSize(from.dtype()));
  if (from.rank() - axis >= kMaxRank) {
    for (int64_t i = 0; i < from.dim(axis); ++i)
      copy_from_axis(
          stream, from, to, axis + 1,
          {data[0] + i * from.stride(axis) * bytes, data[1] + i * to.stride(axis) * bytes});
    return;
  }
  const int64_t parts = std::max<int64_t>(1, bytes / kWidestUnit);
  StridedCopyArguments copy{.element_bytes = static_cast<int>(bytes / parts), .from = 0};
  for (; axis < from.rank(); ++axis)
    copy.space.add_axis(from.dim(axis), {from.stride(axis) * parts, to.stride(axis) * parts});
  copy.space.add_axis(parts, {1, 1});
  copy.steps = copy.space.take_columns();
  copy.space.data = {data[0], data[1]};
  queue_kernel<&strided_copy_cpu>(stream, copy, strided_copy_cuda);
}

}  // namespace

extern "C" aclnnStatus opgateCopyTensor(const aclTensor* from, aclTensor* to, aclrtStream stream) {
  return aclnn_call(__func__, [&] {
    Operand source("from", from, Access::input);
    Operand target("to", to, Access::output);
    source.expect_rank(0, kMaxCopyRank);
    target.expect_dtype({source.dtype()});
    target.expect_dims(source.shape(), "the shape of from");
    if (aclDataTypeSize(source.dtype()) == 0)
      refuse(ACLNN_ERR_PARAM_INVALID, "from has a dtype whose elements are not whole bytes");
    if (source.elements() == 0) return;
    copy_from_axis(
        *resolve_stream(stream), source, target, 0,
        {static_cast<std::byte*>(source.address()), static_cast<std::byte*>(target.address())});
  });
}

}  // namespace opgate::acl
