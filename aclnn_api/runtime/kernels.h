// Hands a launch to the operator's kernel for the stream's back end.
#pragma once

#include "aclnn_api/runtime/cpu/cpu_stream.h"
#include "aclnn_api/runtime/cuda/cuda_backend.h"

namespace opgate::acl {

template <auto OnCpu, class Arguments>
void queue_kernel(Stream& stream, const Arguments& arguments,
                  void (*on_cuda)(const Arguments&, const CudaLaunch&)) {
  switch (stream.backend().kind()) {
    case BackendKind::cpu:
      static_cast<CpuStream&>(stream).launch<OnCpu>(arguments);
      break;
    case BackendKind::cuda:
      on_cuda(arguments, static_cast<CudaQueue&>(stream).launch());
      break;
  }
}

}  // namespace opgate::acl
