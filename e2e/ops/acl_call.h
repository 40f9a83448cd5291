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
  const char* name() const { return name_; }
  std::optional<at::Device> device() const { return device_; }

 private:
  const char* name_;
  std::optional<at::Device> device_;
  aclTensor* handle_ = nullptr;
};

// The same for a number.
class ScalarDescriptor {
 public:
  explicit ScalarDescriptor(const at::Scalar& scalar);
  ScalarDescriptor(const ScalarDescriptor&) = delete;
  ScalarDescriptor& operator=(const ScalarDescriptor&) = delete;
  ~ScalarDescriptor() { aclDestroyScalar(handle_); }

  aclScalar* get() const { return handle_; }

 private:
  aclScalar* handle_ = nullptr;
};

// The one device of a call's tensors.
class Placement {
 public:
  void add(const Descriptor& tensor);
  void add(const auto& /*no_tensor*/) {}
  at::Device device() const { return device_; }

 private:
  const char* first_ = nullptr;
  at::Device device_ = at::kCPU;
};

inline aclTensor* as_argument(const Descriptor& tensor) { return tensor.get(); }
inline aclScalar* as_argument(const ScalarDescriptor& scalar) { return scalar.get(); }
auto as_argument(const auto& plain) { return plain; }

using Execute = aclnnStatus (*)(void*, uint64_t, aclOpExecutor*, aclrtStream);

// Raises a torch error with the library's message for a status other than 0.
void check(int status);
// On the CPU, runs a planned call to its end, on torch's number of threads. On CUDA, queues it on
// torch's current stream.
void execute(Execute function, uint64_t workspace_bytes, aclOpExecutor* executor,
             at::Device device);
// Tells autograd that a tensor changed, as torch's own in-place operators do.
void mark_mutated(const at::Tensor& tensor);

template <class Plan, class... Arguments>
void call(Plan plan, Execute function, const Arguments&... arguments) {
  Placement placement;
  (placement.add(arguments), ...);
  uint64_t workspace_bytes = 0;
  aclOpExecutor* executor = nullptr;
  check(plan(as_argument(arguments)..., &workspace_bytes, &executor));
  execute(function, workspace_bytes, executor, placement.device());
}

}  // namespace opgate::torch_ops
