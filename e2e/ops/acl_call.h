// Calls a two-phase C function on torch tensors, where they lie.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "acl/acl_base.h"
#include "aclnn/acl_meta.h"

namespace opgate::torch_ops {

// Describes a tensor to the C API. An absent tensor converts to null.
class Descriptor {
 public:
  Descriptor(const char* name, const std::optional<at::Tensor>& tensor);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { aclDestroyTensor(handle_); }

  aclTensor* get() const { return handle_; }

 private:
  aclTensor* handle_ = nullptr;
};

using Execute = aclnnStatus (*)(void*, uint64_t, aclOpExecutor*, aclrtStream);

// Raises a torch error with the library's message for a status other than 0.
void check(int status);
// Runs a planned call to its end, on torch's number of threads.
void execute(Execute function, uint64_t workspace_bytes, aclOpExecutor* executor);
// Tells autograd that a tensor changed, as torch's own in-place operators do.
void mark_mutated(const at::Tensor& tensor);

template <class Plan, class... Arguments>
void call(Plan plan, Execute function, Arguments... arguments) {
  uint64_t workspace_bytes = 0;
  aclOpExecutor* executor = nullptr;
  check(plan(arguments..., &workspace_bytes, &executor));
  execute(function, workspace_bytes, executor);
}

}  // namespace opgate::torch_ops
