#include <cstdint>

#include "tensor.h"

struct aclTensor : zoo::Tensor {};

zoo::Tensor zoo::describe(const aclTensor* tensor) { return static_cast<const Tensor&>(*tensor); }

extern "C" {

aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewDimsNum, aclDataType dataType,
                           const int64_t* stride, int64_t offset, aclFormat /*format*/,
                           const int64_t* /*storageDims*/, uint64_t /*storageDimsNum*/,
                           void* tensorData) {
  if (reinterpret_cast<std::uintptr_t>(tensorData) % 32 != 0) return nullptr;
  return new aclTensor{{{viewDims, viewDims + viewDimsNum},
                        {stride, stride + viewDimsNum},
                        offset,
                        dataType,
                        tensorData}};
}

aclnnStatus aclDestroyTensor(const aclTensor* tensor) {
  delete tensor;
  return 0;
}

}  // extern "C"
