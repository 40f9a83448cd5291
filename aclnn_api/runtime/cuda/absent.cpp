// Stands in for this folder in a build without CUDA.
#include "aclnn_api/runtime/cuda/cuda_backend.h"

namespace opgate::acl {

Target make_cuda_target() {
  return {.name = "cuda", .absence = "this opgate was built without CUDA, which needs nvcc"};
}

bool cuda_is_simulated() { return false; }

}  // namespace opgate::acl
