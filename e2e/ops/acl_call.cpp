#include "e2e/ops/acl_call.h"

#include <ATen/Parallel.h>
#include <c10/core/CPUAllocator.h>

#include <algorithm>

#include "opgate_ext.h"

namespace opgate::torch_ops {
namespace {

aclDataType acl_dtype(const char* name, at::ScalarType dtype) {
  switch (dtype) {
    case at::kBFloat16:
      return ACL_BF16;
    case at::kHalf:
      return ACL_FLOAT16;
    case at::kFloat:
      return ACL_FLOAT;
    case at::kDouble:
      return ACL_DOUBLE;
    case at::kChar:
      return ACL_INT8;
    case at::kByte:
      return ACL_UINT8;
    case at::kShort:
      return ACL_INT16;
    case at::kInt:
      return ACL_INT32;
    case at::kLong:
      return ACL_INT64;
    case at::kBool:
      return ACL_BOOL;
    default:
      TORCH_CHECK(false, name, " has dtype ", dtype, ", which no opgate operator takes");
  }
}

// On the CPU, torch's stream is the calling thread.
class ThreadStream {
 public:
  ThreadStream() { check(opgateWrapStream(nullptr, &handle_)); }
  ThreadStream(const ThreadStream&) = delete;
  ThreadStream& operator=(const ThreadStream&) = delete;
  ~ThreadStream() { aclrtDestroyStream(handle_); }

  aclrtStream get() const { return handle_; }

 private:
  aclrtStream handle_ = nullptr;
};

}  // namespace

Descriptor::Descriptor(const char* name, const std::optional<at::Tensor>& tensor) {
  if (!tensor || !tensor->defined()) return;
  TORCH_CHECK(tensor->is_cpu(), name, " is on ", tensor->device(), "; it must be on the CPU");
  const auto storage_elements =
      static_cast<int64_t>(tensor->storage().nbytes() / tensor->itemsize());
  handle_ =
      aclCreateTensor(tensor->sizes().data(), tensor->dim(), acl_dtype(name, tensor->scalar_type()),
                      tensor->strides().data(), tensor->storage_offset(), ACL_FORMAT_ND,
                      &storage_elements, 1, tensor->storage().mutable_data());
  check(handle_ == nullptr ? 1 : 0);
}

void check(int status) {
  if (status == 0) return;
  const char* message = aclGetRecentErrMsg();
  TORCH_CHECK(false, message != nullptr ? message : "opgate's C API refused the call");
}

void execute(Execute function, uint64_t workspace_bytes, aclOpExecutor* executor) {
  thread_local const ThreadStream stream;
  try {
    const c10::DataPtr workspace = c10::GetCPUAllocator()->allocate(workspace_bytes);
    check(opgateSetStreamThreadCount(stream.get(), std::clamp(at::get_num_threads(), 1, 1024)));
    check(function(workspace.get(), workspace_bytes, executor, stream.get()));
  } catch (...) {
    aclDestroyAclOpExecutor(executor);  // only a launch that was queued frees it
    throw;
  }
  check(aclrtSynchronizeStream(stream.get()));
}

void mark_mutated(const at::Tensor& tensor) {
  if (!tensor.is_inference()) tensor.unsafeGetTensorImpl()->bump_version();
}

}  // namespace opgate::torch_ops
