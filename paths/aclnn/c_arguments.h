// A call's arguments as C takes them, passed through libffi.
#pragma once

#include <ffi.h>

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "core/call.h"
#include "paths/aclnn/acl_runtime.h"

namespace opgate {

// Owns the descriptors. The runtime and the call must outlive it.
class CArguments {
 public:
  CArguments(const AclRuntime& runtime, const Call& call, std::span<std::byte* const> storages);

  // Calls function(arguments..., workspace_size, executor).
  aclnnStatus plan(void* function, uint64_t* workspace_size, aclOpExecutor** executor) const;
  aclTensor* descriptor(TensorId tensor) const { return tensors_.at(tensor); }

 private:
  template <class Value>
  void push(ffi_type& type, Value value);
  template <class Descriptor>
  void push_owned(Descriptor* descriptor, aclnnStatus (*destroy)(const Descriptor*),
                  const Argument& argument);
  void push_argument(const Argument& argument);
  aclTensor* create_tensor(TensorId id);
  aclScalar* create_scalar(const Scalar& scalar);

  const AclRuntime& runtime_;
  const Call& call_;
  std::span<std::byte* const> storages_;
  std::vector<ffi_type*> types_;
  std::deque<uint64_t> cells_;  // a deque, so that the addresses in values_ stay good
  std::vector<void*> values_;
  std::deque<std::vector<uint8_t>> buffers_;  // that descriptors may point to
  std::vector<std::shared_ptr<const void>> descriptors_;
  std::map<TensorId, aclTensor*> tensors_;
};

}  // namespace opgate
