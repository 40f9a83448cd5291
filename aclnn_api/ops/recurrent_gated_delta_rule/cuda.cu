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

// Each block adds up the lengths before its first sequence. With more sequences than this, a block
// takes several, so that the adding does not grow with the square of the batch. Only the general
// path has that loop, which costs 30 registers.
constexpr int kMostGroups = 2048;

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
  static constexpr int kThreads = std::min(Width, 128);
  static constexpr int kBlockRows = kThreads / kWarp * kWarpRows;
  // Resident on one multiprocessor. It caps the registers.
  static constexpr int kLeastBlocks = IsFast && Width <= 128 ? 768 / kThreads : 1;

  // One token's operands for one head, in float32, and 0 past the last column.
  struct Token {
    alignas(kVectorBytes) std::array<float, Width> decay, key, query;
    std::array<float, kBlockRows> value;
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
        first_row_(static_cast<int>(blockIdx.x) * Tiles::kBlockRows),
        own_row_(static_cast<int>(threadIdx.x / kWarp * Tiles::kWarpRows +
                                  threadIdx.x % kWarp / Tiles::kLanes)),
        rows_left_(static_cast<int>(a.value_width) - first_row_) {}

  // False at an index that is out of range. The whole block takes the same way through it.
  __device__ bool run(int first, int length, int accepted) {
    if (accepted < 1 || accepted > length) return false;
    const int start = *a_.slots.at<int32_t>(first + accepted - 1);
    Operands next = fetch(first);
    if (start >= a_.blocks) return false;
    if (start < 0) {
#pragma unroll 1
      for (int t = first; t < first + length; ++t) store_out(t, 0);
      return true;
    }
    load_state(start);
    for (int t = first; t < first + length; ++t) {
      const int slot = next.slot;
      const float beta = widen_16_bits(a_.dtype, next.beta);
      Token& token = shared_memory<typename Tiles::Shared>()[turn_ ^= 1];
      share(next, token);
      __syncthreads();
      if (slot < 0 || slot >= a_.blocks) return false;
      if (t + 1 < first + length) next = fetch(t + 1);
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
  static constexpr int kPerAccess = Tiles::kIsFast ? kVector : 1;
  static constexpr int kFetched = Tiles::kWidth / Tiles::kThreads;

  // This thread's share of a token, as it lies in memory. Nothing waits for these loads until
  // share(), so they overlap those of the state, or the arithmetic of the token before.
  struct Operands {
    int slot;
    float gate;
    uint16_t beta, value;
    std::array<uint16_t, kFetched> key, query;
    std::array<float, kFetched> key_gate;
  };

  // Neighbouring lanes hold neighbouring vectors.
  __device__ int column(int c) const {
    return (c / kVector * Tiles::kLanes + lane_) * kVector + c % kVector;
  }
  __device__ bool has_column(int c) const { return column(c - c % kPerAccess) < width_; }
  // From the block's first row.
  __device__ int row(int r) const { return own_row_ + r * Tiles::kRowStep; }

  // Calls visit(address, r, c) for each element of this thread, or on the fast path each vector.
  template <class Visit>
  __device__ void for_each_access(int slot, const Visit& visit) const {
    const int64_t stride = Tiles::kIsFast ? 1 : a_.state.strides[3];
    auto* const first = a_.state.at<State>(slot, head_, first_row_ + own_row_);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      State* const start = first + r * Tiles::kRowStep * a_.state.strides[2];
#pragma unroll
      for (int c = 0; c < Tiles::kColumns; c += kPerAccess) {
        if (row(r) < rows_left_ && has_column(c)) visit(start + column(c) * stride, r, c);
      }
    }
  }

  __device__ void load_state(int slot) {
    // Nothing is converted until all loads are under way.
    using Access = std::conditional_t<Tiles::kIsFast, Packet<State>, State>;
    std::array<std::array<Access, Tiles::kColumns / kPerAccess>, kRows> loaded{};
    for_each_access(slot, [&](const State* from, int r, int c) {
      if constexpr (Tiles::kIsFast) {
        loaded[r][c / kVector] = Packet<State>::load_once(from);
      } else {
        loaded[r][c] = *from;
      }
    });
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int c = 0; c < Tiles::kColumns; ++c) {
        if constexpr (Tiles::kIsFast) {
          state_[r][c] = loaded[r][c / kVector][c % kVector];
        } else {
          state_[r][c] = widen(loaded[r][c]);
        }
      }
    }
  }

  __device__ void store_state(int slot) const {
    for_each_access(slot, [&](State* to, int r, int c) {
      if constexpr (Tiles::kIsFast) {
        Packet<State>::rounded(&state_[r][c]).store_once(to);
      } else {
        *to = narrow<State>(state_[r][c]);
      }
    });
  }

  // A thread past the last row or column reads that one, which costs less than a branch.
  __device__ Operands fetch(int t) const {
    const int thread = static_cast<int>(threadIdx.x);
    const int key_head = head_ / a_.heads_per_key;
    Operands operands;
    operands.slot = *a_.slots.at<int32_t>(t);
    operands.gate = a_.gate.data != nullptr ? *a_.gate.at<float>(t, head_) : 0.0F;
    operands.beta = *a_.beta.at<uint16_t>(t, head_);
    operands.value = *a_.value.at<uint16_t>(
        t, head_, first_row_ + std::min(thread % Tiles::kBlockRows, rows_left_ - 1));
#pragma unroll
    for (int i = 0; i < kFetched; ++i) {
      const int j = std::min(thread + i * Tiles::kThreads, width_ - 1);
      operands.key[i] = *a_.key.at<uint16_t>(t, key_head, j);
      operands.query[i] = *a_.query.at<uint16_t>(t, key_head, j);
      operands.key_gate[i] =
          a_.key_gate.data != nullptr ? *a_.key_gate.at<float>(t, head_, j) : 0.0F;
    }
    return operands;
  }

  __device__ void share(const Operands& operands, Token& token) const {
    const int thread = static_cast<int>(threadIdx.x);
    if (thread < Tiles::kBlockRows) token.value[thread] = widen_16_bits(a_.dtype, operands.value);
#pragma unroll
    for (int i = 0; i < kFetched; ++i) {
      const int j = thread + i * Tiles::kThreads;
      token.decay[j] = j < width_ ? expf(operands.gate + operands.key_gate[i]) : 0.0F;
      token.key[j] = j < width_ ? widen_16_bits(a_.dtype, operands.key[i]) : 0.0F;
      token.query[j] = j < width_ ? widen_16_bits(a_.dtype, operands.query[i]) * a_.scale : 0.0F;
    }
  }

  __device__ Columns own_part(const std::array<float, Tiles::kWidth>& whole) const {
    Columns part;
#pragma unroll
    for (int c = 0; c < Tiles::kColumns; c += kPerVector<float>) {
      const auto packet = Packet<float>::load(&whole[column(c)]);
#pragma unroll
      for (int i = 0; i < kPerVector<float>; ++i) part[c + i] = packet[i];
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
  int first_row_, own_row_, rows_left_;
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
__global__ void __launch_bounds__(Tiles::kThreads, Tiles::kLeastBlocks)
    delta_rule(const __grid_constant__ Parameters a) {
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
    if constexpr (Tiles::kIsFast) break;
  }
  is_legal = is_legal && (!is_last || first == a.tokens);
  if (is_legal || threadIdx.x + blockIdx.x + blockIdx.y > 0) return;
  record_fault(a.launch, a.describe, first_fault(a));
  assert(!a.launch.asserts &&
         "a delta rule's sequence length, accepted count or state index is out of range");
}

template <class Tiles>
void launch_tiles(const Parameters& a) {
  const dim3 grid(blocks_for(a.value_width, Tiles::kBlockRows),
                  static_cast<unsigned>(a.value_heads),
                  blocks_for(a.sequences, a.sequences_per_block));
  launch_kernel<delta_rule<Tiles>>(a.launch,
                                   {grid, Tiles::kThreads, sizeof(typename Tiles::Shared)}, a);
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
  const bool is_fast = moves_in_vectors<State>(a) && a.sequences_per_block == 1;
  (is_fast ? launch_tiles<Tiling<State, Width, true>>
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
