// A tensor argument of an operator: the checks of phase 1, and the address that phase 2 uses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>

#include "aclnn_api/runtime/descriptors.h"
#include "aclnn_api/runtime/kernel_types.h"

namespace opgate::acl {

enum class Access : std::uint8_t { input, optional_input, in_place, output };

class Operand {
 public:
  // Refuses a missing argument, a format other than ND, a view that leaves its storage, and a
  // written view whose elements overlap.
  Operand(const char* name, const aclTensor* handle, Access access);

  const char* name() const { return name_; }
  Access access() const { return access_; }
  bool present() const { return tensor_ != nullptr; }
  aclDataType dtype() const { return tensor_->layout.dtype; }
  int64_t dim(std::size_t axis) const { return tensor_->layout.shape[axis]; }

  // These accept an absent operand. `axes` spells the expected shape, such as "(T, Nv)".
  void expect_dtype(std::initializer_list<aclDataType> allowed) const;
  void expect_rank(std::size_t rank, const char* axes) const;
  void expect_shape(std::initializer_list<int64_t> shape, const char* axes) const;

  void rebind(const std::shared_ptr<Tensor>& tensor, void* base);

  template <std::size_t Rank>
  Strided<Rank> strided() {
    Strided<Rank> view;
    if (!present()) return view;
    view.data = first_element();
    for (std::size_t axis = 0; axis < Rank; ++axis)
      view.strides[axis] = tensor_->layout.strides[axis];
    return view;
  }

 private:
  void follow(std::shared_ptr<Tensor> tensor);
  void* first_element();

  const char* name_;
  Access access_;
  std::shared_ptr<Tensor> tensor_;
  void* base_ = nullptr;
  uint64_t generation_ = 0;
};

// Refuses a size outside [low, high]. `meaning` is like "Dk (axis 2 of query)".
void expect_within(int64_t value, int64_t low, int64_t high, const char* meaning);

}  // namespace opgate::acl
