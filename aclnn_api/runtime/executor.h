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
  virtual uint64_t workspace_bytes() const { return 0; }
  // Copies what the kernel needs into the stream, so the executor may change or go straight after.
  virtual void launch(Stream& stream, void* workspace) = 0;

  std::mutex mutex;  // guards the operands and the flags below
  bool repeatable = false;
  bool spent = false;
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
