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
  const at::Tensor& tensor() const { return tensor_; }

 private:
  const char* name_;
  at::Tensor tensor_;
  aclTensor* handle_ = nullptr;
};

// A tensor that the call changes in place.
class Updated : public Descriptor {
 public:
  // An elementwise operator may also read the very same view as another argument.
  Updated(const char* name, const at::Tensor& tensor, bool is_elementwise = false)
      : Descriptor(name, tensor), is_elementwise_(is_elementwise) {}

  // Refuses shared memory, as far as torch can tell it.
  void check_apart_from(const Descriptor& other) const;
  // Tells autograd, as torch's own in-place operators do.
  void mark_changed() const;

 private:
  bool is_elementwise_;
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

// The tensors of a call, which are on one device.
class Operands {
 public:
  void add(const Descriptor& tensor);
  void add(const Updated& tensor);
  void add(const auto& /*no_tensor*/) {}

  at::Device device() const { return all_.empty() ? at::kCPU : all_.front()->tensor().device(); }
  void check_overlaps() const;
  void mark_changes() const;

 private:
  c10::SmallVector<const Descriptor*, 16> all_;
  c10::SmallVector<const Updated*, 2> updated_;
};

inline aclTensor* as_argument(const Descriptor& tensor) { return tensor.get(); }
inline aclTensor* as_argument(const Updated& tensor) { return tensor.get(); }
inline aclScalar* as_argument(const ScalarDescriptor& scalar) { return scalar.get(); }
auto as_argument(const auto& plain) { return plain; }

// Row-major and uninitialised. The sizes may be symbolic.
at::Tensor new_output(c10::SymIntArrayRef shape, at::TensorOptions options);

using Execute = aclnnStatus (*)(void*, uint64_t, aclOpExecutor*, aclrtStream);

// Raises a torch error with the library's message for a status other than 0.
void check(int status);
// On the CPU, runs a planned call to its end, on torch's number of threads. On CUDA, queues it on
// torch's current stream.
void execute(Execute function, uint64_t workspace_bytes, aclOpExecutor* executor,
             at::Device device);

template <class Plan, class... Arguments>
void call(Plan plan, Execute function, const Arguments&... arguments) {
  Operands operands;
  (operands.add(arguments), ...);
  operands.check_overlaps();
  uint64_t workspace_bytes = 0;
  aclOpExecutor* executor = nullptr;
  check(plan(as_argument(arguments)..., &workspace_bytes, &executor));
  execute(function, workspace_bytes, executor, operands.device());
  operands.mark_changes();
}

}  // namespace opgate::torch_ops
