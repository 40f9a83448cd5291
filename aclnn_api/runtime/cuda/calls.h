// What every use of the CUDA runtime needs.
#pragma once

#include <cuda_runtime.h>

namespace opgate::acl {

// Refuses unless the call succeeded.
void check(cudaError_t error, const char* call);

// Makes a device current for a scope. The caller's may be PyTorch's, and must stay as it was.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int device_;
  int before_ = 0;
};

// Lists a kernel at start-up, and returns true.
bool register_kernel(const void* kernel) noexcept;
// CUDA loads a kernel at its first launch, which may allocate and wait for the device. This loads
// them all on the current device, once.
void load_kernels(int device);

}  // namespace opgate::acl
