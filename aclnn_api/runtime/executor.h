// The two phases that every operator shares. An operator derives from Executor, checks its
// arguments in the constructor, and queues its kernel in launch().
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <typeinfo>
#include <utility>
#include <vector>

#include "aclnn_api/runtime/backend.h"
#include "aclnn_api/runtime/handles.h"
#include "aclnn_api/runtime/operand.h"

namespace opgate::acl {

class Executor : public Pinned {
 public:
  static constexpr const char* kKind =
      "executor (one that is not repeatable is freed by its launch)";
  static constexpr int kStaleStatus = ACLNN_ERR_PARAM_INVALID;

  // The tensor arguments, in the order of the signature.
  virtual std::vector<Operand*> operands() = 0;
  uint64_t workspace_bytes() const { return workspace_bytes_; }
  // The launch, between the copies to and from the workspace.
  void run(Stream& stream, void* workspace);

  std::mutex mutex;  // guards the operands and the flags below
  bool repeatable = false;
  bool spent = false;

 protected:
  // For a kernel that needs these operands dense from an axis on. One that is not goes through a
  // dense copy in the workspace, which the operand's address and strides then describe.
  void stage_unless_dense(std::size_t first_axis, std::initializer_list<Operand*> operands);

 private:
  // Copies what the kernel needs into the stream, so the executor may change or go straight after.
  virtual void launch(Stream& stream) = 0;
  static void copy_staged(Stream& stream, Operand& operand, bool inward);

  std::vector<std::pair<Operand*, uint64_t>> staged_;  // each with its place in the workspace
  uint64_t workspace_bytes_ = 0;
};

// Phase 1. Operator is constructed from the arguments.
template <class Operator, class... Arguments>
aclnnStatus plan(const char* function, uint64_t* workspace_size, aclOpExecutor** handle,
                 const Arguments&... arguments) {
  return aclnn_call(function, [&] {
    require_pointer(workspace_size, "workspaceSize", ACLNN_ERR_PARAM_NULLPTR);
    require_pointer(handle, "executor", ACLNN_ERR_PARAM_NULLPTR);
    *handle = nullptr;
    auto executor = std::make_shared<Operator>(arguments...);
    *workspace_size = executor->workspace_bytes();
    *handle = Handles<Executor>::add<aclOpExecutor>(std::move(executor));
  });
}

// Phase 2. `type` is the class that the operator's phase 1 creates.
aclnnStatus execute(const char* function, const std::type_info& type, void* workspace,
                    uint64_t workspace_size, aclOpExecutor* handle, aclrtStream stream);

}  // namespace opgate::acl

// Defines an operator's second C function.
#define OPGATE_DEFINE_EXECUTE(function, Operator)                                           \
  aclnnStatus function(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,    \
                       aclrtStream stream) {                                                \
    return execute(__func__, typeid(Operator), workspace, workspaceSize, executor, stream); \
  }
