// For GPU kernels in which a thread takes a few neighbouring elements of a row. Where alignment
// allows, they move as 16-byte vectors. The arithmetic is the same either way.
#pragma once

#include <algorithm>
#include <cmath>

#include "aclnn_api/runtime/cuda/device.h"
#include "aclnn_api/runtime/cuda/launch.h"
#include "aclnn_api/runtime/row_space.h"

namespace opgate::acl {

inline constexpr int kBlockThreads = 256;

template <class Body>
void with_float(aclDataType dtype, const Body& body) {
  with_float_among<__half, __nv_bfloat16>(dtype, body);
}

// Which of a piece's elements there are, and how they move.
struct Reach {
  int count;
  bool in_vectors;  // then there are all of them
  int64_t stride = 1;
};

// Count elements as they lie in memory. Nothing waits for a vector's load until it is looked at.
template <class Element, int Count = kPerVector<Element>>
struct Piece {
  static constexpr int kVector = kPerVector<Element>;
  std::array<Packet<Element>, Count / kVector> packets;

  __device__ float operator[](int i) const { return packets[i / kVector][i % kVector]; }

  // Those out of reach are zero.
  __device__ static Piece load(const Element* from, const Reach& reach) {
    Piece piece;
    if (reach.in_vectors) {
#pragma unroll
      for (int i = 0; i < Count; i += kVector)
        piece.packets[i / kVector] = Packet<Element>::load(from + i);
      return piece;
    }
    std::array<Element, Count> elements;
#pragma unroll
    for (int i = 0; i < Count; ++i)
      elements[i] = i < reach.count ? from[i * reach.stride] : narrow<Element>(0);
    return with_bits<Piece>(elements);
  }

  __device__ void store(Element* to, const Reach& reach) const {
    static_assert(Count == kVector);
    if (reach.in_vectors) {
      packets[0].store(to);
      return;
    }
    const auto elements = with_bits<std::array<Element, Count>>(*this);
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (i < reach.count) to[i * reach.stride] = elements[i];
    }
  }

  // Element i is value(i), rounded.
  template <class Value>
  __device__ static Piece of(const Value& value) {
    std::array<float, Count> values;
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] = value(i);
    return {{Packet<Element>::rounded(values.data())}};
  }
};

// Rows cut into pieces, with a thread for each.
struct Cutting {
  template <class Element>
  static Cutting of(int64_t rows, int64_t columns, bool is_aligned) {
    constexpr int kCount = kPerVector<Element>;
    return {rows, columns, (columns + kCount - 1) / kCount, kCount, is_aligned};
  }

  static Cutting by_element(int64_t rows, int64_t columns) {
    return {rows, columns, columns, 1, false};
  }

  __device__ Reach reach_at(int64_t column) const {
    const auto count = static_cast<int>(std::min<int64_t>(columns - column, per_piece));
    return {count, is_aligned && count == per_piece};
  }

  // False for a thread past the end.
  __device__ bool find_own(int64_t& row, int64_t& column) const {
    const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    row = quotient(index, pieces);
    column = (index - row * pieces) * per_piece;
    return row < rows;
  }

  LaunchShape shape() const {
    const auto threads = static_cast<unsigned>(std::min<int64_t>(rows * pieces, kBlockThreads));
    return {blocks_for(rows * pieces, threads), threads};
  }

  int64_t rows, columns, pieces;
  int per_piece;
  bool is_aligned;
};

template <class Element, std::size_t Tensors>
bool has_aligned_rows(const RowSpace<Tensors>& space, std::size_t tensors = Tensors) {
  for (std::size_t i = 0; i < tensors; ++i) {
    if (!space.is_aligned(i, sizeof(Element), kVectorBytes)) return false;
  }
  return true;
}

// Whether all these addresses, and steps in bytes, are multiples of a vector.
template <class... Values>
bool are_aligned(Values... values) {
  const auto bits = []<class Value>(Value value) {
    if constexpr (std::is_pointer_v<Value>) {
      return reinterpret_cast<std::uintptr_t>(value);
    } else {
      return static_cast<std::uintptr_t>(value);
    }
  };
  return (bits(values) | ...) % kVectorBytes == 0;
}

// The quick forms are off by a few last places, and by as many more as x is large.
__device__ inline float silu(float x) { return __fdividef(x, 1.0F + __expf(-x)); }

}  // namespace opgate::acl
