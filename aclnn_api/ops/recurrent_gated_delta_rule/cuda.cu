// The delta rule on a GPU.
//
// The rows of a state tile do not depend on each other. So a block takes a few rows of one sequence
// and head, and keeps them in registers across the sequence's tokens: the state is read once, and
// written once for each token. A group of lanes shares a row and sums over it by shuffles. A
// token's operands go through shared memory, so they may have any strides.
//
// The fast path moves the state in 16-byte vectors, and the general one element by element. Both
// do the same arithmetic in the same order, so the bits depend on neither strides nor alignment.
#include <algorithm>
#include <cassert>
#include <cmath>

#include "aclnn_api/ops/recurrent_gated_delta_rule/indices.h"
#include "aclnn_api/runtime/cuda/device.h"
#include "aclnn_api/runtime/cuda/launch.h"

namespace opgate::acl {
namespace {

constexpr int kMostThreads = 128;
// Each block adds up the lengths before its first sequence. With more sequences than this, a block
// takes several, so that the adding does not grow with the square of the batch.
constexpr int kMostGroups = 1024;

struct Parameters : DeltaRuleArguments {
  int heads_per_key;
  int sequences_per_block;
  CudaLaunch launch;
  DescribeFault describe;
};

// How rows of up to Width columns are spread over threads.
template <class StateType, int Width, bool IsFast>
struct Tiling {
  using State = StateType;
  static constexpr int kWidth = Width;
  static constexpr bool kIsFast = IsFast;
  static constexpr int kLanes = std::min(Width / 8, kWarp);  // that share a row
  static constexpr int kColumns = Width / kLanes;            // of one thread
  static constexpr int kRows = 32 / kColumns;                // of one thread
  static constexpr int kRowStep = kWarp / kLanes;            // between those
  static constexpr int kWarpRows = kRows * kRowStep;

  // One token's operands for one head, in float32, and 0 past the last column.
  struct Token {
    alignas(kVectorBytes) std::array<float, Width> decay, key, query;
    std::array<float, kMostThreads / kWarp * kWarpRows> value;
  };
  // While a slow warp reads one, a quick one may fill the other. So a token needs one barrier.
  using Shared = std::array<Token, 2>;
};

// One thread's part of a block's work.
template <class Tiles>
class Tile {
 public:
  __device__ explicit Tile(const Parameters& a)
      : a_(a),
        head_(static_cast<int>(blockIdx.y)),
        width_(static_cast<int>(a.key_width)),
        lane_(static_cast<int>(threadIdx.x % Tiles::kLanes)),
        block_rows_(static_cast<int>(blockDim.x / kWarp * Tiles::kWarpRows)),
        first_row_(static_cast<int>(blockIdx.x) * block_rows_),
        own_row_(static_cast<int>(threadIdx.x / kWarp * Tiles::kWarpRows +
                                  threadIdx.x % kWarp / Tiles::kLanes)),
        rows_left_(static_cast<int>(a.value_width) - first_row_) {}

  // False at an index that is out of range. The whole block takes the same way through it.
  __device__ bool run(int first, int length, int accepted) {
    if (accepted < 1 || accepted > length) return false;
    const int start = *a_.slots.at<int32_t>(first + accepted - 1);
    if (start >= a_.blocks) return false;
    if (start < 0) {
      for (int t = first; t < first + length; ++t) store_out(t, 0);
      return true;
    }
    load_state(start);
    for (int t = first; t < first + length; ++t) {
      const int slot = *a_.slots.at<int32_t>(t);
      const float beta = read_16_bits(a_.dtype, a_.beta.at<uint16_t>(t, head_));
      Token& token = shared_memory<typename Tiles::Shared>()[turn_ ^= 1];
      stage(t, token);
      __syncthreads();
      if (slot < 0 || slot >= a_.blocks) return false;
      update(token, beta);
      store_state(slot);
      store_out(t, project(token));
    }
    return true;
  }

 private:
  using State = Tiles::State;
  using Token = Tiles::Token;
  using Columns = std::array<float, Tiles::kColumns>;
  static constexpr int kRows = Tiles::kRows;
  static constexpr int kVector = kPerVector<State>;

  // Neighbouring lanes hold neighbouring vectors.
  __device__ int column(int c) const {
    return (c / kVector * Tiles::kLanes + lane_) * kVector + c % kVector;
  }
  __device__ bool has_column(int c) const {
    return column(Tiles::kIsFast ? c - c % kVector : c) < width_;
  }
  // From the block's first row.
  __device__ int row(int r) const { return own_row_ + r * Tiles::kRowStep; }

  // Calls visit(address, r, c) for each element of this thread, or on the fast path each vector.
  template <class Visit>
  __device__ void for_each_access(int slot, const Visit& visit) const {
    const int64_t stride = Tiles::kIsFast ? 1 : a_.state.strides[3];
    State* const first = a_.state.at<State>(slot, head_, first_row_ + own_row_);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      State* const start = first + r * Tiles::kRowStep * a_.state.strides[2];
#pragma unroll
      for (int c = 0; c < Tiles::kColumns; c += Tiles::kIsFast ? kVector : 1) {
        if (row(r) < rows_left_ && has_column(c)) visit(start + column(c) * stride, r, c);
      }
    }
  }

  __device__ void load_state(int slot) {
    // Nothing is converted until all loads are under way.
    std::array<std::array<Packet<State>, Tiles::kColumns / kVector>, kRows> loaded{};
    for_each_access(slot, [&](const State* from, int r, int c) {
      if constexpr (Tiles::kIsFast) {
        loaded[r][c / kVector] = Packet<State>::load(from);
      } else {
        loaded[r][c / kVector].elements[c % kVector] = *from;
      }
    });
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int c = 0; c < Tiles::kColumns; ++c)
        state_[r][c] = widen(loaded[r][c / kVector].elements[c % kVector]);
    }
  }

  __device__ void store_state(int slot) const {
    for_each_access(slot, [&](State* to, int r, int c) {
      if constexpr (Tiles::kIsFast) {
        Packet<State> packet;
#pragma unroll
        for (int i = 0; i < kVector; ++i) packet.elements[i] = narrow<State>(state_[r][c + i]);
        packet.store(to);
      } else {
        *to = narrow<State>(state_[r][c]);
      }
    });
  }

  __device__ void stage(int t, Token& token) const {
    const int thread = static_cast<int>(threadIdx.x);
    const int key_head = head_ / a_.heads_per_key;
    const float gate = a_.gate.data != nullptr ? *a_.gate.at<float>(t, head_) : 0.0F;
    float value = 0;
    if (thread < block_rows_ && thread < rows_left_)
      value = read_16_bits(a_.dtype, a_.value.at<uint16_t>(t, head_, first_row_ + thread));
#pragma unroll 1
    for (int j = thread; j < Tiles::kWidth; j += static_cast<int>(blockDim.x)) {
      float decay = 0;
      float key = 0;
      float query = 0;
      if (j < width_) {
        key = read_16_bits(a_.dtype, a_.key.at<uint16_t>(t, key_head, j));
        query = read_16_bits(a_.dtype, a_.query.at<uint16_t>(t, key_head, j)) * a_.scale;
        decay =
            expf(gate + (a_.key_gate.data != nullptr ? *a_.key_gate.at<float>(t, head_, j) : 0.0F));
      }
      token.decay[j] = decay;
      token.key[j] = key;
      token.query[j] = query;
    }
    if (thread < block_rows_) token.value[thread] = value;
  }

  __device__ Columns own_part(const std::array<float, Tiles::kWidth>& whole) const {
    Columns part;
#pragma unroll
    for (int c = 0; c < Tiles::kColumns; c += kPerVector<float>) {
      const auto packet = Packet<float>::load(&whole[column(c)]);
#pragma unroll
      for (int i = 0; i < kPerVector<float>; ++i) part[c + i] = packet.elements[i];
    }
    return part;
  }

  __device__ float row_times(int r, const Columns& factors) const {
    float sum = 0;
#pragma unroll
    for (int c = 0; c < Tiles::kColumns; ++c) sum = fmaf(state_[r][c], factors[c], sum);
    return sum_over_lanes<Tiles::kLanes>(sum);
  }

  __device__ void update(const Token& token, float beta) {
    const Columns decay = own_part(token.decay);
    const Columns key = own_part(token.key);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int c = 0; c < Tiles::kColumns; ++c) state_[r][c] *= decay[c];
      const float delta = beta * (token.value[row(r)] - row_times(r, key));
      // An infinite delta would turn the zeros past the last column into NaN.
#pragma unroll
      for (int c = 0; c < Tiles::kColumns; ++c)
        state_[r][c] = fmaf(has_column(c) ? delta : 0.0F, key[c], state_[r][c]);
    }
  }

  // Lane r of a group gets the output of row r.
  __device__ float project(const Token& token) const {
    const Columns query = own_part(token.query);
    float out = 0;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const float sum = row_times(r, query);
      if (lane_ == r) out = sum;
    }
    return out;
  }

  __device__ void store_out(int t, float out) const {
    if (lane_ < kRows && row(lane_) < rows_left_)
      write_16_bits(a_.dtype, a_.out.at<uint16_t>(t, head_, first_row_ + row(lane_)), out);
  }

  const Parameters& a_;
  int head_, width_, lane_;
  int block_rows_, first_row_, own_row_, rows_left_;
  int turn_ = 0;
  std::array<Columns, kRows> state_;
};

// It may wrap, but only after a length that its own block reports.
__device__ unsigned tokens_before(const Parameters& a, unsigned sequence) {
  unsigned sum = 0;
  for (unsigned b = threadIdx.x % kWarp; b < sequence; b += kWarp) sum += *a.lengths.at<int32_t>(b);
  return __reduce_add_sync(kWholeWarp, sum);
}

// The grid is row tiles by heads by groups of sequences.
template <class Tiles>
__global__ void __launch_bounds__(kMostThreads) delta_rule(const __grid_constant__ Parameters a) {
  const unsigned begin = blockIdx.z * a.sequences_per_block;
  const bool is_last = blockIdx.z + 1 == gridDim.z;
  const auto end = static_cast<unsigned>(is_last ? a.sequences : begin + a.sequences_per_block);
  int64_t first = tokens_before(a, begin);
  Tile<Tiles> tile(a);
  bool is_legal = true;
  for (unsigned b = begin; is_legal && b < end; ++b) {
    const int length = *a.lengths.at<int32_t>(b);
    const int accepted = a.accepted.data != nullptr ? *a.accepted.at<int32_t>(b) : 1;
    is_legal = length >= 0 && first + length <= a.tokens &&
               (length == 0 || tile.run(static_cast<int>(first), length, accepted));
    first += length;
  }
  is_legal = is_legal && (!is_last || first == a.tokens);
  if (is_legal || threadIdx.x + blockIdx.x + blockIdx.y > 0) return;
  record_fault(a.launch, a.describe, first_fault(a));
  assert(!a.launch.asserts &&
         "a delta rule's sequence length, accepted count or state index is out of range");
}

template <class Tiles>
void launch_tiles(const Parameters& a) {
  const unsigned warps =
      std::min<unsigned>(blocks_for(a.value_width, Tiles::kWarpRows), kMostThreads / kWarp);
  const dim3 grid(blocks_for(a.value_width, warps * Tiles::kWarpRows),
                  static_cast<unsigned>(a.value_heads),
                  blocks_for(a.sequences, a.sequences_per_block));
  launch_kernel<delta_rule<Tiles>>(a.launch, {grid, warps * kWarp, sizeof(typename Tiles::Shared)},
                                   a);
}

template <class State>
bool moves_in_vectors(const Parameters& a) {
  const auto& strides = a.state.strides;
  const int64_t steps = a.key_width | (a.blocks > 1 ? strides[0] : 0) |
                        (a.value_heads > 1 ? strides[1] : 0) | (a.value_width > 1 ? strides[2] : 0);
  return strides[3] == 1 && steps % kPerVector<State> == 0 &&
         reinterpret_cast<std::uintptr_t>(a.state.data) % kVectorBytes == 0;
}

template <class State, int Width = 64>
void launch_for(const Parameters& a) {
  if constexpr (Width < DeltaRuleArguments::kMaxWidth) {
    if (a.key_width > Width) return launch_for<State, 2 * Width>(a);
  }
  (moves_in_vectors<State>(a) ? launch_tiles<Tiling<State, Width, true>>
                              : launch_tiles<Tiling<State, Width, false>>)(a);
}

}  // namespace

void delta_rule_cuda(const DeltaRuleArguments& arguments, const CudaLaunch& launch) {
  const Parameters a{arguments, static_cast<int>(arguments.value_heads / arguments.key_heads),
                     static_cast<int>(blocks_for(arguments.sequences, kMostGroups)), launch,
                     describe_delta_rule_fault};
  if (a.state_dtype == ACL_FLOAT) {
    launch_for<float>(a);
  } else if (a.state_dtype == ACL_BF16) {
    launch_for<__nv_bfloat16>(a);
  } else {
    launch_for<__half>(a);
  }
}

}  // namespace opgate::acl
