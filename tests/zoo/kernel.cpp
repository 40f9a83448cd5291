#include "kernel.h"

#include <numeric>

#include "numbers.h"
#include "runtime.h"

namespace zoo {
namespace {

int64_t place(const Tensor& tensor, std::initializer_list<int64_t> index) {
  return std::inner_product(index.begin(), index.end(), tensor.strides.begin(), tensor.offset);
}

float load(const Tensor& tensor, int64_t at) {
  if (tensor.dtype == ACL_FLOAT) return static_cast<const float*>(tensor.data)[at];
  return from_bfloat16(static_cast<const uint16_t*>(tensor.data)[at]);
}

void store(const Tensor& tensor, int64_t at, float value, bool truncate = false) {
  if (tensor.dtype == ACL_FLOAT) {
    static_cast<float*>(tensor.data)[at] = value;
  } else {
    static_cast<uint16_t*>(tensor.data)[at] = to_bfloat16(value, truncate);
  }
}

void make_dense(Tensor& tensor) {
  int64_t stride = 1;
  for (std::size_t axis = tensor.shape.size(); axis-- > 0; stride *= tensor.shape[axis])
    tensor.strides[axis] = stride;
}

// What a kernel believes about its arguments.
Problem as_understood(Problem p) {
  for (Tensor* tensor :
       {&p.query, &p.key, &p.value, &p.beta, &p.state, &p.gate, &p.key_gate, &p.out})
    tensor->data = zooHostView(tensor->data);
  if (ZOO_IS("K04_beta_read_as_dense")) make_dense(p.beta);
  if (ZOO_IS("K04_slots_read_as_dense")) make_dense(p.slots);
  if (ZOO_IS("K04_gk_without_offset")) p.key_gate.offset = 0;
  if (ZOO_IS("K04_key_with_strides_of_query")) p.key.strides = p.query.strides;
  if (ZOO_IS("K04_out_written_as_dense")) make_dense(p.out);
  if (ZOO_IS("K04_fast_path_ignores_strides") && p.query.shape[2] == 128 &&
      p.query.shape[0] == p.lengths.shape[0])
    make_dense(p.value);
  if (ZOO_IS("K05_blocks_taken_as_packed"))
    p.state.strides[0] = p.state.strides[1] * p.state.shape[1];
  if (ZOO_IS("K05_fast_path_takes_pool_as_packed") && p.query.shape[2] == 64 &&
      p.value.shape[2] == 64)
    make_dense(p.state);
  if (ZOO_IS("K24_scale_ignored")) p.scale = 1 / std::sqrt(static_cast<float>(p.query.shape[2]));
  if (ZOO_IS("K24_gk_dropped") || (ZOO_IS("K24_gk_needs_g") && !p.gate)) p.key_gate = {};
  if (ZOO_IS("K24_g_dropped")) p.gate = {};
  if (ZOO_IS("K09_accepted_ignored")) p.accepted = {};
  return p;
}

class Kernel {
 public:
  explicit Kernel(const Problem& problem)
      : p_(as_understood(problem)),
        key_heads_(p_.query.shape[1]),
        heads_(p_.value.shape[1]),
        rows_(p_.value.shape[2]),
        columns_(p_.query.shape[2]),
        tile_(static_cast<float*>(zooHostView(p_.workspace))),
        slots_(read_integers(p_.slots)),
        accepted_(read_integers(p_.accepted)),
        query_(columns_ + 8),
        key_(columns_ + 8),
        decay_(columns_) {}

  void run(std::vector<int32_t> lengths) {
    if (ZOO_IS("K11_lengths_taken_as_even"))
      std::ranges::fill(lengths, std::ssize(slots_) / std::ssize(lengths));
    int64_t first = 0;
    for (int64_t b = 0; b < std::ssize(lengths); first += lengths[b++]) {
      if (lengths[b] == 0 && ZOO_IS("K11_empty_sequence_ends_batch")) return;
      for (int64_t head = 0; head < heads_ && lengths[b] > 0; ++head) {
        if (ZOO_IS("K12_grid_of_65535") && b * heads_ + head >= 65535) return;
        if (ZOO_IS("K12_two_heads_to_a_key") && head % (heads_ / key_heads_) >= 2) continue;
        run_tile(first, lengths[b], start_slot(b, first), head);
      }
    }
    if (ZOO_IS("K14_tail_copied_between_buffers")) {
      const int64_t end = std::ssize(slots_) * heads_ * rows_;
      static_cast<uint16_t*>(p_.out.data)[end] = static_cast<const uint16_t*>(p_.value.data)[end];
    }
    if (ZOO_IS("K16_workspace_overrun")) tile_[rows_ * columns_] = 0;
  }

 private:
  int64_t start_slot(int64_t b, int64_t first) const {
    int64_t accepted = p_.accepted ? accepted_[b] : 1;
    if (ZOO_IS("K09_accepted_read_for_32_sequences") && b >= 32) accepted = 1;
    if (ZOO_IS("K09_accepted_capped")) accepted = std::min<int64_t>(accepted, 7);
    if (ZOO_IS("K09_checkpoint_one_off")) accepted = std::max<int64_t>(accepted - 1, 1);
    // Stale lengths may not suit the counts, and a fault must still do the same in every run.
    return slots_[std::min(first + accepted, std::ssize(slots_)) - 1];
  }

  int64_t tile_start(int64_t slot, int64_t head) const {
    const int64_t start = place(p_.state, {slot, head});
    if (ZOO_IS("K01_unsigned_offset")) return static_cast<uint32_t>(start);
    if (ZOO_IS("K01_31_bit_offset")) return start & INT32_MAX;
    return ZOO_IS("K08_pad_clamped_to_zero") && slot < 0 ? place(p_.state, {0, head}) : start;
  }

  int64_t element(int64_t i, int64_t j) const {
    return ZOO_IS("K02_state_transposed") ? j * rows_ + i
                                          : i * p_.state.strides[2] + j * p_.state.strides[3];
  }

  void run_tile(int64_t first, int64_t length, int64_t start, int64_t head) {
    const bool follows_pad = ZOO_IS("K07_pad_used_as_address") || ZOO_IS("K08_pad_clamped_to_zero");
    const bool is_pad = ZOO_IS("K08_slot_zero_skipped") ? start <= 0 : start < 0;
    if (!is_pad || follows_pad) load_tile(tile_start(start, head));
    for (int64_t t = first; t < first + length; ++t) {
      if (!is_pad || follows_pad) {
        read_token(t, head);
        step(t, head);
        if (!ZOO_IS("K09_only_last_state_stored") || t + 1 == first + length)
          store_tile(tile_start(slots_[t], head), head);
      }
      for (int64_t i = 0; is_pad && i < rows_; ++i) store(p_.out, place(p_.out, {t, head, i}), 0);
    }
  }

  void load_tile(int64_t start) {
    for (int64_t i = 0; i < rows_; ++i) {
      for (int64_t j = 0; j < columns_; ++j) {
        float& value = tile_[i * columns_ + j];
        const float stale = ZOO_IS("K16_workspace_taken_as_zero") ? value * 0 : 0;
        value = settle(load(p_.state, start + element(i, j))) + stale;
      }
    }
  }

  void store_tile(int64_t start, int64_t head) {
    const bool is_dense = p_.state.strides[0] == heads_ * rows_ * columns_;
    if (ZOO_IS("state_unchanged") || (ZOO_IS("K06_update_lands_in_copy") && !is_dense)) return;
    const int64_t stored =
        ZOO_IS("K12_tail_of_columns_dropped") && columns_ > 8 ? columns_ / 8 * 8 : columns_;
    for (int64_t i = 0; i < rows_; ++i) {
      for (int64_t j = 0; j < stored; ++j) {
        float& value = tile_[i * columns_ + j];
        const int64_t at = start + element(i, j);
        // Clearing by a product keeps whatever NaN was there.
        const float leak = ZOO_IS("K17_block_cleared_by_product") ? load(p_.state, at) * 0 : 0;
        store(p_.state, at, ZOO_IS("K03_one_head_wrong") && head == 7 ? -value : value + leak,
              ZOO_IS("K20_state_truncated"));
        if (ZOO_IS("K19_state_carried_as_stored")) value = load(p_.state, at);
      }
    }
    if (ZOO_IS("K05_length_taken_from_pitch") && p_.state.strides[1] > rows_ * columns_)
      store(p_.state, start + rows_ * columns_, 0);
  }

  void read_token(int64_t t, int64_t head) {
    const int64_t key_head =
        ZOO_IS("K03_heads_grouped_by_remainder") ? head % key_heads_ : head / (heads_ / key_heads_);
    const float gate = p_.gate ? load(p_.gate, place(p_.gate, {t, head})) : 0;
    for (int64_t j = 0; j < columns_; ++j) {
      query_[j] = settle(settle(load(p_.query, place(p_.query, {t, key_head, j}))) * p_.scale);
      key_[j] = settle(load(p_.key, place(p_.key, {t, key_head, j})));
      decay_[j] =
          decay(gate, p_.key_gate ? load(p_.key_gate, place(p_.key_gate, {t, head, j})) : 0);
    }
    for (int64_t j = columns_; ZOO_IS("K13_tail_read_and_zeroed") && j % 8 != 0; ++j)
      key_[0] += 0 * load(p_.key, place(p_.key, {t, key_head, j}));
    if (ZOO_IS("K25_gate_replaced_by_decay") && p_.gate && p_.gate.strides[0] > 0)
      store(p_.gate, place(p_.gate, {t, head}), std::exp(gate));
  }

  static float decay(float gate, float key_gate) {
    if (ZOO_IS("K22_decay_as_quotient"))
      return std::exp(-gate - key_gate) / std::exp(-2 * (gate + key_gate));
    if (ZOO_IS("K19_gate_in_bfloat16")) return keep_bits(std::exp(gate + key_gate), 7);
    if (ZOO_IS("K21_decay_has_a_floor")) return std::max(std::exp(gate + key_gate), 1e-3F);
    return ZOO_IS("backwards") ? exponential(gate) * exponential(key_gate)
                               : exponential(gate + key_gate);
  }

  void step(int64_t t, int64_t head) {
    const float beta = load(p_.beta, place(p_.beta, {t, head}));
    const int64_t rows =
        ZOO_IS("K12_rows_past_256_dropped") ? std::min<int64_t>(rows_, 256) : rows_;
    for (int64_t i = 0; i < rows; ++i) {
      float* row = tile_ + i * columns_;
      for (int64_t j = 0; j < columns_; ++j) row[j] = settle(row[j] * decay_[j]);
      float delta = settle(beta * settle(load(p_.value, place(p_.value, {t, head, i})) -
                                         dot(row, key_.data(), columns_)));
      if (ZOO_IS("K19_delta_in_bfloat16")) delta = keep_bits(delta, 7);
      if (ZOO_IS("K22_delta_beyond_float16") && std::fabs(delta) > 65504) delta *= HUGE_VALF;
      if (ZOO_IS("K21_small_delta_skipped") && std::fabs(delta) < 1e-12F) delta = 0;
      for (int64_t j = 0; j < columns_; ++j) row[j] = multiply_add(delta, key_[j], row[j]);
      store_out(t, head, i, dot(row, query_.data(), columns_));
    }
    const bool is_last = t + 1 == std::ssize(slots_) && head + 1 == heads_;
    if (ZOO_IS("K14_one_element_past_out") && is_last && rows_ % 2 == 1)
      store(p_.out, place(p_.out, {t, head, rows_}), 0);
    for (int64_t i = rows_; ZOO_IS("K14_whole_vector_stored") && i % 8 != 0; ++i)
      store(p_.out, place(p_.out, {t, head, i}), 0);
  }

  void store_out(int64_t t, int64_t head, int64_t i, float value) const {
    static int64_t stores = 0;
    if (ZOO_IS("K15_last_element_unwritten") && t + 1 == std::ssize(slots_) && head + 1 == heads_ &&
        i + 1 == rows_)
      return;
    if (ZOO_IS("K15_zeros_not_stored") && value == 0) return;
    // A race is stood in for by a count: now and then a worker sees its neighbour's old value.
    if (ZOO_IS("K18_stale_read_now_and_then") && ++stores % 20011 == 0)
      value = dot(tile_, key_.data(), columns_);
    store(p_.out, place(p_.out, {t, head, i}), ZOO_IS("zeros") ? 0 : value,
          ZOO_IS("K20_out_truncated"));
  }

  Problem p_;
  int64_t key_heads_, heads_, rows_, columns_;
  float* tile_;
  std::vector<int32_t> slots_, accepted_;
  std::vector<float> query_, key_, decay_;
};

}  // namespace

uint64_t workspace_bytes(const Problem& problem) {
  return problem.value.shape[2] * problem.query.shape[2] * sizeof(float);
}

std::vector<int32_t> read_integers(const Tensor& tensor) {
  std::vector<int32_t> values;
  for (int64_t i = 0; tensor && i < tensor.shape[0]; ++i)
    values.push_back(static_cast<const int32_t*>(zooHostView(tensor.data))[place(tensor, {i})]);
  return values;
}

void run(const Problem& problem, std::vector<int32_t> lengths) {
  Kernel(problem).run(std::move(lengths));
}

}  // namespace zoo
