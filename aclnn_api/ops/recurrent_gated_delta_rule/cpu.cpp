// The delta rule on the CPU.
//
// The rows of a state tile do not depend on each other, so a task is a panel of rows of one
// sequence and head, small enough to stay in cache across the sequence's tokens. step-inl.h holds
// the arithmetic of one token.
//
// The order of the arithmetic depends on Dk, Dv and the instruction set alone. So the bits do not
// change with the thread count, the alignment or the strides.
#include <algorithm>
#include <array>
#include <cstdint>

#include "aclnn_api/ops/recurrent_gated_delta_rule/indices.h"
#include "aclnn_api/runtime/cpu/cpu_stream.h"
#include "aclnn_api/runtime/cpu/thread_pool.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "aclnn_api/ops/recurrent_gated_delta_rule/cpu.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>
#include "aclnn_api/ops/recurrent_gated_delta_rule/step-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opgate::acl::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanelElements = 16384;
// The fewest state elements that a thread claims at a time.
constexpr int64_t kClaimElements = 16384;

int64_t padded(int64_t width) { return hwy::DivCeil(width, 2 * kLanes) * 2 * kLanes; }

HWY_INLINE Vector exponential(Vector x) {
  const Floats d;
  // Highway's Exp is defined up to 104, where float32 has long overflowed, and drops a NaN.
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(d, hn::Min(x, hn::Set(d, 104.0F))));
}

struct Task {
  int64_t first_token, length, start_slot;
  int64_t head, first_row, rows;
};

// One thread's scratch memory, which lives on its stack.
template <class Element, class State>
class Worker {
 public:
  explicit Worker(const DeltaRuleArguments& arguments) : a_(arguments) {}

  void run(const Task& task) {
    const int64_t end = task.first_token + task.length;
    if (task.start_slot < 0) {
      std::fill_n(token_.out.begin(), task.rows, 0.0F);
      for (int64_t t = task.first_token; t < end; ++t) store_out(task, t);
      return;
    }
    const bool dense = a_.state.strides[3] == 1 || a_.key_width == 1;
    Rows<State> previous = block(task, task.start_slot);
    for (int64_t t = task.first_token; t < end; ++t) {
      const Rows<State> next = block(task, *a_.slots.at<int32_t>(t));
      prepare(task, t);
      if (!dense && t == task.first_token)
        copy_rows(task, previous, a_.state.strides[3], staged(), 1);
      step(task, dense ? previous : staged(), dense ? next : staged(), t == task.first_token,
           t + 1 == end);
      if (!dense) copy_rows(task, staged(), 1, next, a_.state.strides[3]);
      store_out(task, t);
      previous = next;
    }
  }

 private:
  Rows<State> block(const Task& task, int64_t slot) const {
    return {a_.state.at<State>(slot, task.head, task.first_row), a_.state.strides[2]};
  }

  Rows<float> panel() { return {panel_.data(), padded(a_.key_width)}; }
  // Stands in for a state whose rows are not dense.
  Rows<State> staged() { return {staged_.data(), a_.key_width}; }

  void step(const Task& task, Rows<State> previous, Rows<State> next, bool first, bool last) {
    // A float32 block holds the exact state. A narrow one does not, so the panel carries it.
    if constexpr (std::is_same_v<State, float>) {
      advance(token_, task.rows, a_.key_width, previous, next, NoCarry());
    } else if (first && last) {
      advance(token_, task.rows, a_.key_width, previous, next, NoCarry());
    } else if (first) {
      advance(token_, task.rows, a_.key_width, previous, next, panel());
    } else {
      advance(token_, task.rows, a_.key_width, panel(), next, panel());
    }
  }

  void copy_rows(const Task& task, Rows<State> from, int64_t from_stride, Rows<State> to,
                 int64_t to_stride) const {
    for (int64_t r = 0; r < task.rows; ++r) {
      for (int64_t j = 0; j < a_.key_width; ++j) to[r][j * to_stride] = from[r][j * from_stride];
    }
  }

  void prepare(const Task& task, int64_t t) {
    const Floats d;
    const int64_t width = a_.key_width;
    const int64_t key_head = task.head / (a_.value_heads / a_.key_heads);
    load_row(a_.key.at<Element>(t, key_head), a_.key.strides[2], width, token_.key.data());
    load_row(a_.query.at<Element>(t, key_head), a_.query.strides[2], width,
             token_.decayed_query.data());
    load_row(a_.value.at<Element>(t, task.head, task.first_row), a_.value.strides[2], task.rows,
             token_.value.data());
    token_.beta = compat::ConvertScalarTo<float>(*a_.beta.at<Element>(t, task.head));

    const bool per_channel = a_.key_gate.data != nullptr;
    if (per_channel)
      load_row(a_.key_gate.at<float>(t, task.head), a_.key_gate.strides[2], width,
               token_.decay.data());
    const Vector gate =
        hn::Set(d, a_.gate.data != nullptr ? *a_.gate.at<float>(t, task.head) : 0.0F);
    const Vector head_decay = exponential(gate);
    token_.mild_head_decay = !per_channel && hn::GetLane(head_decay) >= 0.5F;
    Vector key_dot_query = hn::Zero(d);
    for_each_vector(width, [&](int64_t j, auto part) HWY_ATTR {
      const Vector decay =
          per_channel ? exponential(hn::Add(gate, load(&token_.decay[j], part))) : head_decay;
      const Vector key = load(&token_.key[j], part);
      const Vector query = hn::Mul(load(&token_.decayed_query[j], part), hn::Set(d, a_.scale));
      key_dot_query = hn::MulAdd(key, query, key_dot_query);
      store(decay, &token_.decay[j], part);
      store(hn::Mul(decay, key), &token_.decayed_key[j], part);
      store(hn::Mul(decay, query), &token_.decayed_query[j], part);
    });
    token_.key_dot_query = hn::ReduceSum(d, key_dot_query);
    if constexpr (kIsBFloat16<State>) {
      for (Row* row : {&token_.decay, &token_.key, &token_.decayed_key, &token_.decayed_query}) {
        for_each_pair(width, [&](int64_t j, auto part) HWY_ATTR {
          store_pair(load_pair_as<State>(row->data() + j, part), row->data() + j, Whole());
        });
      }
    }
  }

  void store_out(const Task& task, int64_t t) {
    store_row(token_.out.data(), task.rows, a_.out.at<Element>(t, task.head, task.first_row),
              a_.out.strides[2]);
  }

  const DeltaRuleArguments& a_;
  Token token_;
  alignas(64) std::array<float, std::is_same_v<State, float> ? 1 : kPanelElements> panel_;
  alignas(64) std::array<State, kPanelElements> staged_;
};

// A thread finds a sequence's first token by walking on from its last task, so the launch needs
// no table of prefix sums.
template <class Element, class State>
void run_tasks(const DeltaRuleArguments& a, int threads) {
  const int64_t panel_rows = std::min(a.value_width, kPanelElements / padded(a.key_width));
  const int64_t panels = hwy::DivCeil(a.value_width, panel_rows);
  const int64_t tasks = a.sequences * a.value_heads * panels;
  const int64_t claim = hwy::DivCeil(kClaimElements, panel_rows * a.key_width + 256);
  threads = static_cast<int>(std::min<int64_t>(threads, hwy::DivCeil(tasks, claim)));
  WorkShares shares(tasks, threads, claim);

  auto body = [&](int thread) HWY_ATTR {
    Worker<Element, State> worker(a);
    int64_t sequence = 0;
    int64_t first_token = 0;
    shares.claim_all(thread, [&](int64_t index) HWY_ATTR {
      const int64_t tile = index / panels;
      const int64_t wanted = tile / a.value_heads;
      if (wanted < sequence) sequence = first_token = 0;
      for (; sequence < wanted; ++sequence) first_token += *a.lengths.at<int32_t>(sequence);
      const int64_t length = *a.lengths.at<int32_t>(sequence);
      if (length == 0) return;
      const int64_t accepted = a.accepted.data != nullptr ? *a.accepted.at<int32_t>(sequence) : 1;
      const int64_t first_row = index % panels * panel_rows;
      worker.run({.first_token = first_token,
                  .length = length,
                  .start_slot = *a.slots.at<int32_t>(first_token + accepted - 1),
                  .head = tile % a.value_heads,
                  .first_row = first_row,
                  .rows = std::min(panel_rows, a.value_width - first_row)});
    });
  };
  run_on_threads(threads, body);
}

void run_delta_rule(const DeltaRuleArguments& a, int threads) {
  using hwy::bfloat16_t;
  using hwy::float16_t;
  const bool wide = a.state_dtype == ACL_FLOAT;
  if (a.dtype == ACL_BF16) {
    (wide ? run_tasks<bfloat16_t, float> : run_tasks<bfloat16_t, bfloat16_t>)(a, threads);
  } else {
    (wide ? run_tasks<float16_t, float> : run_tasks<float16_t, float16_t>)(a, threads);
  }
}

}  // namespace
}  // namespace opgate::acl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include "aclnn_api/runtime/cpu/dispatch.h"

namespace opgate::acl {
namespace {

HWY_EXPORT(run_delta_rule);

}  // namespace

void delta_rule_cpu(const DeltaRuleArguments& arguments, const CpuLaunch& launch) {
  if (const IndexFault fault = first_fault(arguments); fault.rule != 0)
    refuse(ACL_ERROR_RT_AICORE_EXCEPTION, describe_delta_rule_fault(fault));
  for_target(HWY_DISPATCH_TABLE(run_delta_rule), launch.highway_target)(arguments, launch.threads);
}

}  // namespace opgate::acl
#endif
