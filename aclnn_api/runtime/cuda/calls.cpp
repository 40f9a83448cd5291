#include "aclnn_api/runtime/cuda/calls.h"

#include <mutex>
#include <set>
#include <vector>

#include "aclnn_api/runtime/refusal.h"

namespace opgate::acl {
namespace {

int status_of(cudaError_t error) {
  switch (error) {
    case cudaErrorInvalidValue:
    case cudaErrorInvalidResourceHandle:
      return ACL_ERROR_RT_PARAM_INVALID;
    case cudaErrorMemoryAllocation:
      return ACL_ERROR_RT_MEMORY_ALLOCATION;
    case cudaErrorNotPermitted:
      return ACL_ERROR_RT_FEATURE_NOT_SUPPORT;
    case cudaErrorAssert:
    case cudaErrorIllegalAddress:
    case cudaErrorMisalignedAddress:
    case cudaErrorLaunchFailure:
      return ACL_ERROR_RT_AICORE_EXCEPTION;
    default:
      return ACL_ERROR_RT_FAILURE;
  }
}

std::vector<const void*>& kernels() {
  static auto* const list = new std::vector<const void*>;
  return *list;
}

}  // namespace

void check(cudaError_t error, const char* call) {
  if (error != cudaSuccess) refuse(status_of(error), call, ": ", cudaGetErrorString(error));
}

DeviceScope::DeviceScope(int device) : device_(device) {
  check(cudaGetDevice(&before_), "cudaGetDevice");
  if (before_ != device_) check(cudaSetDevice(device_), "cudaSetDevice");
}

DeviceScope::~DeviceScope() {
  if (before_ != device_) cudaSetDevice(before_);
}

bool register_kernel(const void* kernel) noexcept {
  kernels().push_back(kernel);
  return true;
}

void load_kernels(int device) {
  static std::mutex mutex;
  static auto& loaded = *new std::set<int>;
  const std::scoped_lock lock(mutex);
  if (loaded.contains(device)) return;
  for (const void* kernel : kernels()) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel), "loading the kernels");
  }
  loaded.insert(device);
}

}  // namespace opgate::acl
