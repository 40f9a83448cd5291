#pragma once

#include <vector>

#include "aclnn/acl_meta.h"

namespace zoo {

struct Tensor {
  std::vector<int64_t> shape, strides;
  int64_t offset = 0;
  aclDataType dtype = ACL_DT_UNDEFINED;  // for an absent tensor
  void* data = nullptr;

  explicit operator bool() const { return dtype != ACL_DT_UNDEFINED; }
};

ACLNN_API Tensor describe(const aclTensor* tensor);

}  // namespace zoo
