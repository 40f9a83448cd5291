// Rare layouts go through the workspace, so that kernels need to know only dense rows.
#include "aclnn_api/ops/strided_copy/arguments.h"
#include "aclnn_api/runtime/executor.h"
#include "aclnn_api/runtime/kernels.h"

namespace opgate::acl {
namespace {

constexpr uint64_t kStageAlignment = 256;

bool is_dense_from(const Operand& operand, std::size_t first_axis) {
  int64_t span = 1;
  for (std::size_t axis = operand.rank(); axis-- > first_axis; span *= operand.dim(axis)) {
    if (operand.dim(axis) > 1 && operand.stride(axis) != span) return false;
  }
  return true;
}

}  // namespace

void Executor::stage_unless_dense(std::size_t first_axis,
                                  std::initializer_list<Operand*> operands) {
  for (Operand* operand : operands) {
    if (!operand->present() || operand->elements() == 0 || is_dense_from(*operand, first_axis))
      continue;
    operand->is_staged_ = true;
    const uint64_t place =
        (workspace_bytes_ + kStageAlignment - 1) / kStageAlignment * kStageAlignment;
    staged_.emplace_back(operand, place);
    workspace_bytes_ = place + operand->elements() * aclDataTypeSize(operand->dtype());
  }
}

void Executor::copy_staged(Stream& stream, Operand& operand, bool inward) {
  StridedCopyArguments copy{.element_bytes = static_cast<int>(aclDataTypeSize(operand.dtype())),
                            .from = inward ? 0 : 1};
  for (std::size_t axis = 0; axis < operand.rank(); ++axis)
    copy.space.add_axis(operand.dim(axis),
                        {operand.tensor_->layout.strides[axis], operand.stride(axis)});
  copy.steps = copy.space.take_columns();
  copy.space.data = {operand.first_element(), operand.stage_};
  queue_kernel<&strided_copy_cpu>(stream, copy, strided_copy_cuda);
}

void Executor::run(Stream& stream, void* workspace) {
  if (!staged_.empty() && reinterpret_cast<std::uintptr_t>(workspace) % sizeof(uint64_t) != 0)
    refuse(ACLNN_ERR_PARAM_INVALID, "workspace is ", workspace, "; it must be a multiple of 8");
  for (const auto& [operand, place] : staged_) {
    operand->first_element();  // so that a bad address is refused before any work is queued
    operand->stage_ = static_cast<std::byte*>(workspace) + place;
  }
  for (const auto& [operand, place] : staged_) {
    if (operand->access() != Access::output) copy_staged(stream, *operand, true);
  }
  launch(stream);
  for (const auto& [operand, place] : staged_) {
    if (operand->access() == Access::output || operand->access() == Access::in_place)
      copy_staged(stream, *operand, false);
  }
}

}  // namespace opgate::acl
