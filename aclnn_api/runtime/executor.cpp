#include "aclnn_api/runtime/executor.h"

#include "aclnn_api/runtime/context.h"

namespace opgate::acl {
namespace {

enum class Numbering : std::uint8_t { inputs, outputs, both };

std::vector<Operand*> numbered(Executor& executor, Numbering numbering) {
  const std::vector<Operand*> operands = executor.operands();
  std::vector<Operand*> list;
  for (Operand* operand : operands) {
    if (numbering != Numbering::outputs && operand->access() != Access::output)
      list.push_back(operand);
  }
  if (numbering == Numbering::inputs) return list;
  for (const Access access : {Access::output, Access::in_place}) {
    for (Operand* operand : operands) {
      if (operand->access() == access) list.push_back(operand);
    }
  }
  return list;
}

aclnnStatus rebind(const char* function, Numbering numbering, aclOpExecutor* handle, size_t index,
                   aclTensor* tensor, void* addr) {
  return aclnn_call(function, [&] {
    require_pointer(handle, "executor", ACLNN_ERR_INNER_NULLPTR);
    require_pointer(tensor, "tensor", ACLNN_ERR_INNER_NULLPTR);
    const auto executor = Handles<Executor>::get(handle, "executor");
    const std::scoped_lock lock(executor->mutex);
    const auto operands = numbered(*executor, numbering);
    if (index >= operands.size()) {
      refuse(ACLNN_ERR_PARAM_INVALID, "index is ", index, "; it must be below ", operands.size());
    }
    operands[index]->rebind(Handles<Tensor>::get(tensor, "tensor"), addr);
  });
}

// Phase 2 answers with an aclnnStatus, also when it is the runtime that refuses.
std::shared_ptr<Stream> stream_for_launch(aclrtStream stream) {
  try {
    return resolve_stream(stream);
  } catch (const Refusal& refusal) {
    throw Refusal(ACLNN_ERR_RUNTIME_ERROR, refusal.message);
  }
}

}  // namespace

aclnnStatus execute(const char* function, const std::type_info& type, void* workspace,
                    uint64_t workspace_size, aclOpExecutor* handle, aclrtStream stream) {
  return aclnn_call(function, [&] {
    require_pointer(handle, "executor", ACLNN_ERR_PARAM_NULLPTR);
    if (workspace == nullptr && workspace_size != 0) {
      refuse(ACLNN_ERR_PARAM_NULLPTR, "workspace is null; with workspaceSize ", workspace_size,
             " it is required");
    }
    const auto owner = Handles<Executor>::get(handle, "executor");
    Executor& executor = *owner;
    if (typeid(executor) != type) {
      refuse(ACLNN_ERR_PARAM_INVALID, "executor was planned for another operator");
    }
    if (workspace_size < executor.workspace_bytes()) {
      refuse(ACLNN_ERR_PARAM_INVALID, "workspaceSize is ", workspace_size, "; phase 1 asked for ",
             executor.workspace_bytes());
    }
    const auto queue = stream_for_launch(stream);
    const std::scoped_lock lock(executor.mutex);
    if (executor.spent)
      refuse(ACLNN_ERR_PARAM_INVALID,
             "executor is not repeatable, and was launched by another thread");
    executor.run(*queue, workspace);
    executor.spent = !executor.repeatable;
    if (executor.spent) Handles<Executor>::erase(handle);
  });
}

extern "C" {

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) {
  return aclnn_call(__func__, [&] {
    require_pointer(executor, "executor", ACLNN_ERR_INNER_NULLPTR);
    const auto object = Handles<Executor>::get(executor, "executor");
    const std::scoped_lock lock(object->mutex);
    object->repeatable = true;
  });
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
  return aclnn_call(__func__, [&] {
    require_pointer(executor, "executor", ACLNN_ERR_INNER_NULLPTR);
    Handles<Executor>::take(executor, "executor");
  });
}

aclnnStatus aclSetInputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor,
                                  void* addr) {
  return rebind(__func__, Numbering::inputs, executor, index, tensor, addr);
}

aclnnStatus aclSetOutputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor,
                                   void* addr) {
  return rebind(__func__, Numbering::outputs, executor, index, tensor, addr);
}

aclnnStatus aclSetTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor, void* addr) {
  return rebind(__func__, Numbering::both, executor, index, tensor, addr);
}

// Programs also spell the three with a capital A.
decltype(aclSetInputTensorAddr) AclSetInputTensorAddr
    __attribute__((alias("aclSetInputTensorAddr")));
decltype(aclSetOutputTensorAddr) AclSetOutputTensorAddr
    __attribute__((alias("aclSetOutputTensorAddr")));
decltype(aclSetTensorAddr) AclSetTensorAddr __attribute__((alias("aclSetTensorAddr")));

}  // extern "C"
}  // namespace opgate::acl
