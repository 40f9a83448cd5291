// Takes the place of runtime.cpp and descriptors.cpp, in the build that links opgate's runtime.
#include <cstdlib>

#include "opgate_ext.h"
#include "runtime.h"
#include "tensor.h"

namespace {

std::vector<int64_t> read_dims(aclnnStatus (*read)(const aclTensor*, int64_t**, uint64_t*),
                               const aclTensor* tensor) {
  int64_t* values = nullptr;
  uint64_t count = 0;
  read(tensor, &values, &count);
  std::vector<int64_t> dims(values, values + count);
  opgateFreeArray(values);
  return dims;
}

}  // namespace

void* zooHostView(void* devicePointer) { return devicePointer; }

aclError zooEnqueue(aclrtStream stream, void (*function)(void*), void* data) {
  return opgateLaunchHostFunc(stream, function, data);
}

void zooRaiseFault() { std::abort(); }

zoo::Tensor zoo::describe(const aclTensor* tensor) {
  Tensor result{.shape = read_dims(aclGetViewShape, tensor),
                .strides = read_dims(aclGetViewStrides, tensor)};
  aclGetViewOffset(tensor, &result.offset);
  aclGetDataType(tensor, &result.dtype);
  aclGetRawTensorAddr(tensor, &result.data);
  return result;
}
