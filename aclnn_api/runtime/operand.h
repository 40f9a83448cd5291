// A tensor argument of an operator: the checks of phase 1, and the address that phase 2 uses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>

#include "aclnn_api/runtime/descriptors.h"
#include "aclnn_api/runtime/row_space.h"

namespace opgate::acl {

enum class Access : std::uint8_t { input, optional_input, in_place, output, optional_output };

inline constexpr std::initializer_list<aclDataType> kFloatTypes{ACL_FLOAT, ACL_FLOAT16, ACL_BF16};

// For shapes that are worked out. It takes no allocation.
class Shape {
 public:
  Shape() = default;
  explicit Shape(std::span<const int64_t> dims) {
    for (const int64_t dim : dims) push_back(dim);
  }

  void push_back(int64_t dim) { dims_.at(rank_++) = dim; }
  int64_t& operator[](std::size_t axis) { return dims_.at(axis); }
  std::span<const int64_t> dims() const { return {dims_.data(), rank_}; }

 private:
  std::array<int64_t, kMaxRank> dims_{};
  std::size_t rank_ = 0;
};

class Operand {
 public:
  // Refuses a missing argument, a format other than ND, a view that leaves its storage, and a
  // written view whose elements overlap.
  Operand(const char* name, const aclTensor* handle, Access access);

  const char* name() const { return name_; }
  // Never optional_output.
  Access access() const { return access_; }
  bool present() const { return tensor_ != nullptr; }
  aclDataType dtype() const { return tensor_->layout.dtype; }
  std::span<const int64_t> shape() const { return tensor_->layout.shape; }
  std::size_t rank() const { return shape().size(); }
  int64_t dim(std::size_t axis) const { return tensor_->layout.shape[axis]; }
  // The product of the sizes from this axis on.
  int64_t elements(std::size_t first_axis = 0) const;
  // As the kernel sees them. They are 0 and null for an absent operand.
  int64_t stride(std::size_t axis) const {
    if (!present()) return 0;
    return is_staged_ ? elements(axis + 1) : tensor_->layout.strides[axis];
  }
  void* address() {
    if (!present()) return nullptr;
    return is_staged_ ? stage_ : first_element();
  }

  // These accept an absent operand. `axes` spells the expected shape, such as "(T, Nv)".
  void expect_dtype(std::initializer_list<aclDataType> allowed) const;
  void expect_rank(std::size_t rank, const char* axes) const;
  void expect_rank(std::size_t low, std::size_t high, int status = ACLNN_ERR_PARAM_INVALID) const;
  void expect_shape(std::initializer_list<int64_t> shape, const char* axes) const {
    expect_dims(shape, axes);
  }
  void expect_dims(std::span<const int64_t> shape, const char* axes,
                   int status = ACLNN_ERR_PARAM_INVALID) const;

  void rebind(const std::shared_ptr<Tensor>& tensor, void* base);

  template <std::size_t Rank>
  Strided<Rank> strided() {
    Strided<Rank> view;
    view.data = address();
    for (std::size_t axis = 0; axis < Rank; ++axis) view.strides[axis] = stride(axis);
    return view;
  }

 private:
  friend class Executor;  // which stages it

  void follow(std::shared_ptr<Tensor> tensor);
  void* first_element();

  const char* name_;
  Access access_;
  std::shared_ptr<Tensor> tensor_;
  void* base_ = nullptr;
  uint64_t generation_ = 0;
  bool is_staged_ = false;
  void* stage_ = nullptr;
};

// Refuses a size outside [low, high]. `meaning` is like "Dk (axis 2 of query)".
void expect_within(int64_t value, int64_t low, int64_t high, const char* meaning);

}  // namespace opgate::acl
