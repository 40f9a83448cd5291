// One token of the delta rule on a panel of state rows, for every Highway target.
// With d = exp(g + gk), each row takes two passes:
//
//   1. sk = S (d k) and sq = S (d q), so delta = beta (v - sk) and out = sq + delta (k . q)
//   2. S = S d + delta k, stored where it belongs
//
// Rows go in groups of four, one from each quarter of the panel. That makes four sequential
// streams, which the hardware prefetches well. Pass 1 of one group
// shares a loop with pass 2 of an earlier one, so loads from memory never pause and the latency
// of the horizontal sums is hidden.

#if defined(OPGATE_ACLNN_API_OPS_DELTA_RULE_STEP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OPGATE_ACLNN_API_OPS_DELTA_RULE_STEP_INL_H_
#undef OPGATE_ACLNN_API_OPS_DELTA_RULE_STEP_INL_H_
#else
#define OPGATE_ACLNN_API_OPS_DELTA_RULE_STEP_INL_H_
#endif

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "aclnn_api/ops/recurrent_gated_delta_rule/arguments.h"
#include "aclnn_api/runtime/cpu/pairs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opgate::acl::HWY_NAMESPACE {

using Quad = hn::FixedTag<float, 4>;
// With room for a last access that runs over.
using Row = std::array<float, DeltaRuleArguments::kMaxWidth + 16>;

// One token's operands for one head, in float32. Step reads `value` and fills `out`.
struct Token {
  alignas(64) Row decay, key, decayed_key, decayed_query, value, out;
  float beta, key_dot_query;
  // All of `decay` is one number, and at least 1/2. Then S k overflows only where S (d k) is
  // about to, so it may stand in for it.
  bool mild_head_decay;
};

template <class Element>
struct Rows {
  Element* data;
  int64_t pitch;
  Element* operator[](int64_t row) const { return data + row * pitch; }
};

// Stands for the float32 copy of the state where none is needed.
struct NoCarry {};

template <class Tag>
HWY_INLINE hn::Vec<Quad> add_blocks(Tag /*tag*/, hn::Vec<Tag> blocks) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return blocks;
  } else {
    const hn::Half<Tag> half;
    return add_blocks(half, hn::Add(hn::LowerHalf(half, blocks), hn::UpperHalf(half, blocks)));
  }
}

// Lane i of the result is the sum of the lanes of vector i.
HWY_INLINE hn::Vec<Quad> sum_each(const std::array<Vector, 4>& vectors) {
  const Floats d;
  const hn::Repartition<double, Floats> pairs;
  const auto fold = [&](Vector a, Vector b) HWY_ATTR {
    return hn::BitCast(pairs, hn::Add(hn::InterleaveLower(d, a, b), hn::InterleaveUpper(d, a, b)));
  };
  const auto front = fold(vectors[0], vectors[1]);
  const auto back = fold(vectors[2], vectors[3]);
  return add_blocks(d, hn::Add(hn::BitCast(d, hn::InterleaveLower(pairs, front, back)),
                               hn::BitCast(d, hn::InterleaveUpper(pairs, front, back))));
}

// How a state that is stored as State is taken: a vector at a time.
template <class State>
struct Units {
  template <class Body>
  HWY_INLINE static void for_each(int64_t count, const Body& body) {
    for_each_vector(count, body);
  }
  HWY_INLINE static Vector get(const auto* from, auto part) { return load(from, part); }
  HWY_INLINE static void put(Vector values, auto* to, auto part) { store(values, to, part); }
  HWY_INLINE static Vector spread(Vector value) { return value; }
};

// bfloat16 goes in pairs, which saves most of its conversions. The float32 rows that go with it
// have the order of a pair's lanes, and are padded with zeros.
template <>
struct Units<hwy::bfloat16_t> {
  template <class Body>
  HWY_INLINE static void for_each(int64_t count, const Body& body) {
    for_each_pair(count, body);
  }
  HWY_INLINE static Pair get(const hwy::bfloat16_t* from, auto part) {
    return load_pair(from, part);
  }
  HWY_INLINE static Pair get(const float* from, auto /*part*/) { return load_pair(from, Whole()); }
  HWY_INLINE static void put(Pair values, hwy::bfloat16_t* to, auto part) {
    store_pair(values, to, part);
  }
  HWY_INLINE static void put(Pair values, float* to, auto /*part*/) {
    store_pair(values, to, Whole());
  }
  HWY_INLINE static Pair spread(Vector value) { return {value, value}; }
};

HWY_INLINE Vector times(Vector a, Vector b) { return hn::Mul(a, b); }
HWY_INLINE Vector plus_product(Vector c, Vector a, Vector b) { return hn::MulAdd(a, b, c); }
HWY_INLINE Vector plus_product(Vector c, Pair a, Pair b) {
  return hn::MulAdd(a.second, b.second, hn::MulAdd(a.first, b.first, c));
}
HWY_INLINE Pair in_register(Pair values) { return values; }

// `from` may be the same memory as `to` or `carry`. Unless PerChannel, pass 1 takes
// d (S k), so that both passes share their loads of k: the loop is bound by loads as much as by
// multiplications.
template <bool PerChannel, class From, class To, class Carry>
class Step {
 public:
  HWY_INLINE Step(Token& token, int64_t rows, int64_t width, Rows<From> from, Rows<To> to,
                  Carry carry)
      : token_(token),
        rows_(rows),
        width_(width),
        quarter_(rows / 4),
        from_(from),
        to_(to),
        carry_(carry) {}

  HWY_INLINE void run() {
    // These three are in the order of the groups.
    alignas(64) Row values;
    alignas(64) Row deltas;
    alignas(64) Row outs;
    const auto finish = [&](const Sums& sums, int64_t place) HWY_ATTR {
      const Quad d;
      const auto delta =
          hn::Mul(hn::Set(d, token_.beta), hn::Sub(hn::LoadU(d, &values[place]), sums.with_key));
      hn::StoreU(delta, d, &deltas[place]);
      hn::StoreU(hn::MulAdd(delta, hn::Set(d, token_.key_dot_query), sums.with_query), d,
                 &outs[place]);
    };

    to_group_order(values);
    const int64_t lead = std::min(kLead, quarter_);
    int64_t group = 0;
    for (; group < lead; ++group) finish(passes<4, true, false>(group, 0, nullptr), 4 * group);
    for (; group < quarter_; ++group)
      finish(passes<4, true, true>(group, group - lead, &deltas[4 * (group - lead)]), 4 * group);
    for (group -= lead; group < quarter_; ++group)
      passes<4, false, true>(0, group, &deltas[4 * group]);
    from_group_order(outs);

    for (int64_t row = 4 * quarter_; row < rows_; ++row) {
      hn::StoreU(hn::Set(Quad(), token_.value[row]), Quad(), values.data());
      finish(passes<1, true, false>(row, 0, nullptr), 0);
      passes<1, false, true>(0, row, deltas.data());
      token_.out[row] = outs[0];
    }
  }

 private:
  // How many groups pass 1 is ahead of pass 2.
  static constexpr int64_t kLead = 2;

  struct Sums {
    hn::Vec<Quad> with_key, with_query;
  };

  // Pass 1 on the Count rows from `ahead`, and pass 2 on those from `behind`, a quarter apart.
  template <int Count, bool First, bool Second>
  HWY_INLINE Sums passes(int64_t ahead, int64_t behind, const float* deltas) const {
    const Floats d;
    std::array with_key{hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    std::array with_query{hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    std::array<Vector, Count> delta;
    HWY_UNROLL(4)
    for (int r = 0; r < Count; ++r) delta[r] = hn::Set(d, Second ? deltas[r] : 0);
    using In = Units<To>;
    const auto head_decay = In::spread(hn::Set(d, token_.decay[0]));

    In::for_each(width_, [&](int64_t j, auto part) HWY_ATTR OPGATE_INLINE_LAMBDA {
      const auto first_key = In::get(PerChannel ? &token_.decayed_key[j] : &token_.key[j], part);
      if constexpr (First) {
        const auto query = In::get(&token_.decayed_query[j], part);
        HWY_UNROLL(4)
        for (int r = 0; r < Count; ++r) {
          // With twice the arithmetic to a byte, the next panel is worth asking for.
          if constexpr (kIsBFloat16<From>)
            __builtin_prefetch(from_[ahead + r * quarter_ + rows_] + j);
          const auto state = in_register(In::get(from_[ahead + r * quarter_] + j, part));
          with_key[r] = plus_product(with_key[r], state, first_key);
          with_query[r] = plus_product(with_query[r], state, query);
        }
      }
      if constexpr (Second) {
        const auto key = PerChannel ? In::get(&token_.key[j], part) : first_key;
        const auto decay = PerChannel ? In::get(&token_.decay[j], part) : head_decay;
        // All loads come first. The rows may be a multiple of 4 KiB apart, and a load waits for an
        // earlier store to the same place in another page.
        std::array<decltype(In::spread(delta[0])), Count> states;
        HWY_UNROLL(4)
        for (int r = 0; r < Count; ++r)
          states[r] = times(In::get(from_[behind + r * quarter_] + j, part), decay);
        HWY_UNROLL(4)
        for (int r = 0; r < Count; ++r) {
          const int64_t row = behind + r * quarter_;
          const auto state = plus_product(states[r], In::spread(delta[r]), key);
          In::put(state, to_[row] + j, part);
          if constexpr (!std::is_same_v<Carry, NoCarry>) In::put(state, carry_[row] + j, part);
        }
      }
    });

    Sums sums{sum_each(with_key), sum_each(with_query)};
    if constexpr (!PerChannel)
      sums.with_key = hn::Mul(sums.with_key, hn::Set(Quad(), token_.decay[0]));
    return sums;
  }

  HWY_INLINE void to_group_order(Row& values) const {
    const Quad d;
    for (int64_t group = 0; group < quarter_; group += 4) {
      const auto part = [&](int r)
                            HWY_ATTR { return hn::LoadU(d, &token_.value[r * quarter_ + group]); };
      hn::StoreInterleaved4(part(0), part(1), part(2), part(3), d, &values[4 * group]);
    }
  }

  HWY_INLINE void from_group_order(const Row& outs) const {
    const Quad d;
    int64_t group = 0;
    for (; group + 4 <= quarter_; group += 4) {
      std::array<hn::Vec<Quad>, 4> parts;
      hn::LoadInterleaved4(d, &outs[4 * group], parts[0], parts[1], parts[2], parts[3]);
      HWY_UNROLL(4)
      for (int r = 0; r < 4; ++r) hn::StoreU(parts[r], d, &token_.out[r * quarter_ + group]);
    }
    for (group = quarter_ / 4 * 4; group < quarter_; ++group) {
      for (int r = 0; r < 4; ++r) token_.out[r * quarter_ + group] = outs[4 * group + r];
    }
  }

  Token& token_;
  int64_t rows_, width_, quarter_;
  Rows<From> from_;
  Rows<To> to_;
  Carry carry_;
};

template <class From, class To, class Carry>
HWY_INLINE void run_step(Token& token, int64_t rows, int64_t width, Rows<From> from, Rows<To> to,
                         Carry carry) {
  if (token.mild_head_decay) {
    Step<false, From, To, Carry>(token, rows, width, from, to, carry).run();
  } else {
    Step<true, From, To, Carry>(token, rows, width, from, to, carry).run();
  }
}

template <class From, class To, class Carry>
HWY_NOINLINE void advance(Token& token, int64_t rows, int64_t width, Rows<From> from, Rows<To> to,
                          Carry carry) {
  if constexpr (std::is_same_v<From, To> && std::is_same_v<Carry, NoCarry>) {
    // The head size of today's models. With constant sizes the same code is a tenth faster.
    constexpr int64_t kUsual = 128;
    if (rows == kUsual && width == kUsual && from.pitch == kUsual && to.pitch == kUsual) {
      run_step(token, kUsual, kUsual, Rows<From>{from.data, kUsual}, Rows<To>{to.data, kUsual},
               carry);
      return;
    }
  }
  run_step(token, rows, width, from, to, carry);
}

}  // namespace opgate::acl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
