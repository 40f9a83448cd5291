// Reads and writes the elements behind an aclTensor, whatever its strides are.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include "opgate_ext.h"

class Tensor {
 public:
  using Dims = std::vector<int64_t>;

  // It keeps no pointer to the descriptor, which may be destroyed while the work is queued.
  explicit Tensor(const aclTensor* tensor) {
    if (tensor == nullptr) return;
    shape_ = read_dims(aclGetViewShape, tensor);
    strides_ = read_dims(aclGetViewStrides, tensor);
    aclGetViewOffset(tensor, &offset_);
    aclGetDataType(tensor, &dtype_);
    aclGetRawTensorAddr(tensor, &data_);
  }

  bool present() const { return dtype_ != ACL_DT_UNDEFINED; }
  bool is(aclDataType dtype, const Dims& shape) const { return dtype_ == dtype && shape_ == shape; }
  // 0 for an axis that the tensor lacks.
  int64_t size(std::size_t axis) const { return axis < shape_.size() ? shape_[axis] : 0; }

  int32_t integer(int64_t index) const { return *at<int32_t>({index}); }

  float get(std::initializer_list<int64_t> index) const {
    if (dtype_ == ACL_FLOAT) return *at<float>(index);
    return std::bit_cast<float>(uint32_t{*at<uint16_t>(index)} << 16);
  }

  void set(std::initializer_list<int64_t> index, float value) const {
    if (dtype_ == ACL_FLOAT) {
      *at<float>(index) = value;
    } else {
      *at<uint16_t>(index) = to_bfloat16(value);
    }
  }

 private:
  static Dims read_dims(decltype(aclGetViewShape)* read, const aclTensor* tensor) {
    int64_t* values = nullptr;
    uint64_t count = 0;
    read(tensor, &values, &count);
    Dims dims(values, values + count);
    opgateFreeArray(values);
    return dims;
  }

  // Rounds to nearest even.
  static uint16_t to_bfloat16(float value) {
    if (std::isnan(value)) return 0x7FC0;
    const auto bits = std::bit_cast<uint32_t>(value);
    return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  }

  template <class Element>
  Element* at(std::initializer_list<int64_t> index) const {
    int64_t place = offset_;
    const int64_t* stride = strides_.data();
    for (const int64_t position : index) place += position * *stride++;
    return static_cast<Element*>(data_) + place;
  }

  Dims shape_, strides_;
  int64_t offset_ = 0;
  aclDataType dtype_ = ACL_DT_UNDEFINED;
  void* data_ = nullptr;
};
