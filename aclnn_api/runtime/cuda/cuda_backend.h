// The CUDA back end, as code that includes no CUDA header sees it.
#pragma once

#include "aclnn_api/runtime/backend.h"
#include "aclnn_api/runtime/kernel_types.h"

namespace opgate::acl {

// Where a kernel leaves a fault: host memory that the GPU can write. `describe` is null for none.
struct FaultRecord {
  DescribeFault describe = nullptr;
  IndexFault fault;
};

// Where a kernel is to run.
struct CudaLaunch {
  void* stream;
  int device;
  FaultRecord* faults;
  // The stream is another runtime's, whose owner would never ask us for a fault.
  bool asserts;
};

class CudaQueue : public Stream {
 public:
  using Stream::Stream;
  virtual const CudaLaunch& launch() const = 0;
};

// Starts the driver.
Target make_cuda_target();
bool cuda_is_simulated();

}  // namespace opgate::acl
