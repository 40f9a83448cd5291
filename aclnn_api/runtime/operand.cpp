#include "aclnn_api/runtime/operand.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "aclnn_api/runtime/dtypes.h"
#include "aclnn_api/runtime/handles.h"

namespace opgate::acl {
namespace {

// True when steps along one axis, or along two, reach the same element. Never true for a layout
// whose elements are distinct, however its axes interleave.
bool provably_overlaps(const TensorLayout& layout) {
  const auto& shape = layout.shape;
  const auto& strides = layout.strides;
  for (std::size_t a = 0; a < shape.size(); ++a) {
    if (shape[a] < 2) continue;
    if (strides[a] == 0) return true;
    for (std::size_t b = 0; b < a; ++b) {
      const int64_t common = std::gcd(strides[a], strides[b]);
      if (shape[b] > 1 && strides[b] / common < shape[a] && strides[a] / common < shape[b])
        return true;
    }
  }
  return false;
}

std::string layout_text(const TensorLayout& layout) {
  return concat(dtype_name(layout.dtype), " ", dims_text(layout.shape), " with strides ",
                dims_text(layout.strides), " and offset ", layout.offset);
}

}  // namespace

Operand::Operand(const char* name, const aclTensor* handle, Access access)
    : name_(name), access_(access == Access::optional_output ? Access::output : access) {
  if (handle == nullptr && (access == Access::optional_input || access == Access::optional_output))
    return;
  require_pointer(handle, name, ACLNN_ERR_PARAM_NULLPTR);
  follow(Handles<Tensor>::get(handle, name));

  const TensorLayout& layout = tensor_->layout;
  if (layout.format != ACL_FORMAT_ND) {
    refuse(ACLNN_ERR_PARAM_INVALID, name, " has format ", static_cast<int>(layout.format),
           "; it must be ACL_FORMAT_ND (2)");
  }
  if (tensor_->extent > tensor_->storage_elements) {
    refuse(ACLNN_ERR_PARAM_INVALID, name, " is ", layout_text(layout), ", which spans ",
           tensor_->extent, " elements; it must fit its storage shape ",
           dims_text(tensor_->storage_shape));
  }
  const bool written = access_ == Access::in_place || access_ == Access::output;
  if (written && tensor_->extent > 0 && provably_overlaps(layout)) {
    refuse(ACLNN_ERR_PARAM_INVALID, name, " is ", layout_text(layout),
           "; the elements of a written tensor must not overlap");
  }
}

void Operand::expect_dtype(std::initializer_list<aclDataType> allowed) const {
  if (!present() || std::ranges::find(allowed, dtype()) != allowed.end()) return;
  std::string names;
  for (const aclDataType each : allowed)
    names += concat(names.empty() ? "" : " or ", dtype_name(each));
  refuse(ACLNN_ERR_PARAM_INVALID, name_, " has dtype ", dtype_name(dtype()), "; it must be ",
         names);
}

void Operand::expect_rank(std::size_t rank, const char* axes) const {
  if (!present() || tensor_->layout.shape.size() == rank) return;
  refuse(ACLNN_ERR_PARAM_INVALID, name_, " has shape ", dims_text(tensor_->layout.shape),
         "; it must have rank ", rank, ": ", axes);
}

void Operand::expect_rank(std::size_t low, std::size_t high, int status) const {
  if (!present() || (rank() >= low && rank() <= high)) return;
  refuse(status, name_, " has shape ", dims_text(shape()), "; its rank must be from ", low, " to ",
         high);
}

void Operand::expect_dims(std::span<const int64_t> shape, const char* axes, int status) const {
  if (!present() || std::ranges::equal(shape, tensor_->layout.shape)) return;
  refuse(status, name_, " has shape ", dims_text(tensor_->layout.shape), "; it must be ", axes,
         " = ", dims_text(shape));
}

int64_t Operand::elements(std::size_t first_axis) const {
  if (std::ranges::count(shape().subspan(first_axis), 0) > 0) return 0;
  int64_t count = 1;
  for (const int64_t size : shape().subspan(first_axis)) {
    if (__builtin_mul_overflow(count, size, &count) || count > INT64_MAX / 1024)
      refuse(ACLNN_ERR_PARAM_INVALID, name_, " has shape ", dims_text(shape()),
             ", which has too many elements");
  }
  return count;
}

void Operand::rebind(const std::shared_ptr<Tensor>& tensor, void* base) {
  if (!present()) {
    refuse(ACLNN_ERR_PARAM_INVALID, "index selects ", name_,
           ", which was null in phase 1; it cannot be bound later");
  }
  if (tensor->layout != tensor_->layout) {
    refuse(ACLNN_ERR_PARAM_INVALID, "tensor is ", layout_text(tensor->layout), "; it must match ",
           name_, ", which index selects and which was planned as ", layout_text(tensor_->layout));
  }
  tensor->data = base;
  follow(tensor);
  base_ = base;  // another thread may be rebinding the same descriptor
}

void Operand::follow(std::shared_ptr<Tensor> tensor) {
  tensor_ = std::move(tensor);
  generation_ = tensor_->generation;
  base_ = tensor_->data;
}

void* Operand::first_element() {
  if (tensor_->generation != generation_) follow(tensor_);
  if (base_ == nullptr) {
    refuse(ACLNN_ERR_PARAM_NULLPTR, name_, " has a null data address; bind one before the launch");
  }
  const std::size_t element_bytes = aclDataTypeSize(dtype());
  if (reinterpret_cast<std::uintptr_t>(base_) % element_bytes != 0) {
    refuse(ACLNN_ERR_PARAM_INVALID, name_, " has data address ", base_,
           "; it must be a multiple of ", element_bytes);
  }
  return static_cast<std::byte*>(base_) +
         tensor_->layout.offset * static_cast<int64_t>(element_bytes);
}

void expect_within(int64_t value, int64_t low, int64_t high, const char* meaning) {
  if (value < low || value > high) {
    refuse(ACLNN_ERR_PARAM_INVALID, meaning, " is ", value, "; it must be from ", low, " to ",
           high);
  }
}

}  // namespace opgate::acl
