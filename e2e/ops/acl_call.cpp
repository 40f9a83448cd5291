#include "e2e/ops/acl_call.h"

#include <ATen/DeviceAccelerator.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>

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
    case at::kUInt16:
      return ACL_UINT16;
    case at::kUInt32:
      return ACL_UINT32;
    case at::kFloat8_e4m3fn:
      return ACL_FLOAT8_E4M3FN;
    case at::kFloat8_e5m2:
      return ACL_FLOAT8_E5M2;
    case at::kComplexFloat:
      return ACL_COMPLEX64;
    case at::kComplexDouble:
      return ACL_COMPLEX128;
    default:
      TORCH_CHECK(false, name, " has dtype ", dtype, ", which no opgate operator takes");
  }
}

// OPGATE_TARGET may pick an instruction set. The tensors decide between the CPU and CUDA.
const char* host_backend() {
  const char* name = std::getenv("OPGATE_TARGET");
  return name != nullptr && std::string_view(name).starts_with("cpu") ? name : "cpu";
}

// On the CPU, torch's stream is the calling thread.
class ThreadStream {
 public:
  ThreadStream() { check(opgateWrapDeviceStream(host_backend(), 0, nullptr, &handle_)); }
  ThreadStream(const ThreadStream&) = delete;
  ThreadStream& operator=(const ThreadStream&) = delete;
  ~ThreadStream() { aclrtDestroyStream(handle_); }

  aclrtStream get() const { return handle_; }

 private:
  aclrtStream handle_ = nullptr;
};

aclrtStream host_stream() {
  thread_local const ThreadStream stream;
  check(opgateSetStreamThreadCount(stream.get(), std::clamp(at::get_num_threads(), 1, 1024)));
  return stream.get();
}

void* native_handle_of(const auto& stream) {
  if constexpr (requires { stream.native_handle(); }) {
    return stream.native_handle();
  } else {
    TORCH_CHECK(false, "for CUDA tensors, opgate must be built against PyTorch 2.11 or later");
  }
}

// Torch takes its streams from a small pool and never destroys them, so the wrappers stay too.
aclrtStream current_cuda_stream(c10::DeviceIndex device) {
  static std::mutex mutex;
  static auto& wrappers = *new std::map<std::pair<int, void*>, aclrtStream>;
  void* native = native_handle_of(at::accelerator::getCurrentStream(device));
  const std::scoped_lock lock(mutex);
  aclrtStream& wrapper = wrappers[{device, native}];
  if (wrapper == nullptr) check(opgateWrapDeviceStream("cuda", device, native, &wrapper));
  return wrapper;
}

}  // namespace

Descriptor::Descriptor(const char* name, const std::optional<at::Tensor>& tensor) : name_(name) {
  if (!tensor || !tensor->defined()) return;
  tensor_ = *tensor;
  const auto storage_elements =
      static_cast<int64_t>(tensor->storage().nbytes() / tensor->itemsize());
  handle_ =
      aclCreateTensor(tensor->sizes().data(), tensor->dim(), acl_dtype(name, tensor->scalar_type()),
                      tensor->strides().data(), tensor->storage_offset(), ACL_FORMAT_ND,
                      &storage_elements, 1, tensor->storage().mutable_data());
  check(handle_ == nullptr ? 1 : 0);
}

ScalarDescriptor::ScalarDescriptor(const at::Scalar& scalar) {
  const auto create = [&](auto value, aclDataType dtype) {
    handle_ = aclCreateScalar(&value, dtype);
  };
  if (scalar.isIntegral(/*includeBool=*/true)) {
    create(scalar.toLong(), ACL_INT64);
  } else {
    create(scalar.toComplexDouble(), scalar.isComplex() ? ACL_COMPLEX128 : ACL_DOUBLE);
  }
  check(handle_ == nullptr ? 1 : 0);
}

void check(int status) {
  if (status == 0) return;
  const char* message = aclGetRecentErrMsg();
  TORCH_CHECK(false, message != nullptr ? message : "opgate's C API refused the call");
}

void Updated::check_apart_from(const Descriptor& other) const {
  const at::MemOverlapStatus status = at::get_overlap_status(tensor(), other.tensor());
  TORCH_CHECK(status != at::MemOverlapStatus::Partial &&
                  (status != at::MemOverlapStatus::Full || is_elementwise_),
              name(), " shares memory with ", other.name(),
              "; what is changed in place must not, so clone one of them");
}

void Updated::mark_changed() const {
  if (!tensor().is_inference()) tensor().unsafeGetTensorImpl()->bump_version();
}

void Operands::add(const Descriptor& tensor) {
  if (!tensor.tensor().defined()) return;
  all_.push_back(&tensor);
  TORCH_CHECK(tensor.tensor().device() == device(), tensor.name(), " is on ",
              tensor.tensor().device(), "; it must be on ", device(), ", as ", all_.front()->name(),
              " is");
}

void Operands::add(const Updated& tensor) {
  add(static_cast<const Descriptor&>(tensor));
  updated_.push_back(&tensor);
}

void Operands::check_overlaps() const {
  for (const Updated* tensor : updated_) {
    for (const Descriptor* other : all_) {
      if (other != tensor) tensor->check_apart_from(*other);
    }
  }
}

void Operands::mark_changes() const {
  for (const Updated* tensor : updated_) tensor->mark_changed();
}

at::Tensor new_output(c10::SymIntArrayRef shape, at::TensorOptions options) {
  // From this size on malloc always maps new memory, whose small pages would take several times as
  // long to fault in as a kernel takes to fill them.
  constexpr std::size_t kFreshBytes = std::size_t{32} << 20;
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  at::Tensor output = at::empty_symint(shape, options);
  if (output.is_cpu() && output.nbytes() >= kFreshBytes) {
    void* first = output.data_ptr();
    std::size_t bytes = output.nbytes();
    std::align(kHugePage, kHugePage, first, bytes);
    madvise(first, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);  // only a hint
  }
  return output;
}

void execute(Execute function, uint64_t workspace_bytes, aclOpExecutor* executor,
             at::Device device) {
  aclrtStream stream = nullptr;
  try {
    stream = device.is_cpu() ? host_stream() : current_cuda_stream(device.index());
    // Torch's allocator lets only later work of the same stream reuse it.
    const at::Tensor workspace = workspace_bytes == 0
                                     ? at::Tensor()
                                     : at::empty({static_cast<int64_t>(workspace_bytes)},
                                                 at::dtype(at::kByte).device(device));
    check(function(workspace.defined() ? workspace.data_ptr() : nullptr, workspace_bytes, executor,
                   stream));
  } catch (...) {
    aclDestroyAclOpExecutor(executor);  // only a launch that was queued frees it
    throw;
  }
  if (device.is_cpu()) check(aclrtSynchronizeStream(stream));
}

}  // namespace opgate::torch_ops
