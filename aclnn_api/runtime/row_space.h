// Several tensors seen as the same rows. Both host and GPU code use it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "aclnn_api/runtime/kernel_types.h"

namespace opgate::acl {

inline constexpr std::size_t kMaxRank = 8;

// Hardware divides narrow numbers several times as fast.
OPGATE_HOST_DEVICE inline int64_t quotient(int64_t index, int64_t size) {
  if (((index | size) >> 32) != 0) return index / size;
  return static_cast<uint32_t>(index) / static_cast<uint32_t>(size);
}

template <std::size_t Tensors>
struct RowSpace {
  // One number for each tensor, in elements.
  using Offsets = std::array<int64_t, Tensors>;

  // The outermost comes first. An axis joins the one before it where all tensors allow that.
  void add_axis(int64_t size, const Offsets& steps) {
    rows *= size;
    if (size == 1) return;
    bool joins = rank > 0;
    for (std::size_t i = 0; joins && i < Tensors; ++i)
      joins = strides[rank - 1][i] == size * steps[i];
    if (!joins) sizes[rank++] = 1;
    sizes[rank - 1] *= size;
    strides[rank - 1] = steps;
  }

  // Makes the innermost axis that of the columns, and returns its strides.
  Offsets take_columns() {
    if (rank == 0 || rows == 0) return {};
    columns = sizes[--rank];
    rows /= columns;
    return strides[rank];
  }

  OPGATE_HOST_DEVICE Offsets offsets_of(int64_t row) const {
    Offsets offsets{};
    if (rank == 1) {  // as it mostly is
      for (std::size_t i = 0; i < Tensors; ++i) offsets[i] = row * strides[0][i];
      return offsets;
    }
    for (int axis = rank - 1; axis >= 0; --axis) {
      const int64_t outer = axis == 0 ? 0 : quotient(row, sizes[axis]);
      for (std::size_t i = 0; i < Tensors; ++i)
        offsets[i] += (row - outer * sizes[axis]) * strides[axis][i];
      row = outer;
    }
    return offsets;
  }

  template <class Element>
  OPGATE_HOST_DEVICE Element* at(const Offsets& offsets, std::size_t tensor) const {
    return static_cast<Element*>(data[tensor]) + offsets[tensor];
  }

  // Whether each row of the tensor starts at a multiple of that many bytes.
  bool is_aligned(std::size_t tensor, std::size_t element_bytes, std::size_t bytes) const {
    auto bits = reinterpret_cast<std::uintptr_t>(data[tensor]);
    for (int axis = 0; axis < rank; ++axis) bits |= strides[axis][tensor] * element_bytes;
    return bits % bytes == 0;
  }

  bool is_empty() const { return rows == 0 || columns == 0; }

  int64_t rows = 1, columns = 1;
  int rank = 0;
  std::array<int64_t, kMaxRank> sizes{};
  std::array<Offsets, kMaxRank> strides{};
  std::array<void*, Tensors> data{};  // null for an absent tensor
};

}  // namespace opgate::acl
