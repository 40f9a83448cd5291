// Launches a kernel through a function, so that a host compiler can read the same source.
#pragma once

#include "aclnn_api/runtime/cuda/calls.h"
#include "aclnn_api/runtime/cuda/cuda_backend.h"

namespace opgate::acl {

struct LaunchShape {
  dim3 grid;
  unsigned threads;
  std::size_t shared_bytes = 0;
};

template <auto Kernel>
inline const bool kIsRegistered = register_kernel(reinterpret_cast<const void*>(Kernel));

// It neither allocates nor waits, so a graph can capture it.
template <auto Kernel, class... Arguments>
void launch_kernel(const CudaLaunch& launch, const LaunchShape& shape,
                   const Arguments&... arguments) {
  static_cast<void>(&kIsRegistered<Kernel>);
  const DeviceScope scope(launch.device);
  const cudaLaunchConfig_t config{.gridDim = shape.grid,
                                  .blockDim = dim3(shape.threads),
                                  .dynamicSmemBytes = shape.shared_bytes,
                                  .stream = static_cast<cudaStream_t>(launch.stream)};
  if (const cudaError_t error = cudaLaunchKernelEx(&config, Kernel, arguments...);
      error != cudaSuccess)
    refuse(ACLNN_ERR_RUNTIME_ERROR, "the launch failed: ", cudaGetErrorString(error));
}

inline unsigned blocks_for(int64_t items, int64_t per_block) {
  return static_cast<unsigned>((items + per_block - 1) / per_block);
}

}  // namespace opgate::acl
