// The objects behind aclTensor and the other descriptors.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "aclnn/acl_meta.h"
#include "opdev/op_errno.h"

namespace opgate::acl {

struct TensorLayout {
  aclDataType dtype = ACL_DT_UNDEFINED;
  aclFormat format = ACL_FORMAT_ND;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  int64_t offset = 0;

  bool operator==(const TensorLayout&) const = default;
};

struct Descriptor {
  static constexpr int kStaleStatus = ACLNN_ERR_PARAM_INVALID;
};

struct Tensor : Descriptor {
  static constexpr const char* kKind = "tensor";

  TensorLayout layout;
  std::vector<int64_t> storage_shape;
  // Elements from the storage base to the end of the view; 0 for an empty view.
  int64_t extent = 0;
  // The product of storage_shape, or the extent where no storage shape was given.
  int64_t storage_elements = 0;

  std::atomic<void*> data{nullptr};
  // Counts aclSetRawTensorAddr calls, so that executors notice them.
  std::atomic<uint64_t> generation{0};
};

struct Scalar : Descriptor {
  static constexpr const char* kKind = "scalar";

  aclDataType dtype = ACL_DT_UNDEFINED;
  alignas(16) std::array<std::byte, 16> value{};
};

template <class Element>
struct Array : Descriptor {
  static constexpr const char* kKind = "array of this type";

  std::vector<Element> values;
};

struct TensorList : Descriptor {
  static constexpr const char* kKind = "tensor list";

  std::vector<const aclTensor*> members;
};

struct ScalarList : Descriptor {
  static constexpr const char* kKind = "scalar list";

  std::vector<const aclScalar*> members;
};

// "(2, 3)"
std::string dims_text(std::span<const int64_t> dims);

}  // namespace opgate::acl
