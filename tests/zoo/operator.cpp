// The zoo's two C calls, with the faults that lie in planning and launching.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <map>
#include <memory>
#include <set>
#include <tuple>

#include "aclnnop/aclnn_recurrent_gated_delta_rule.h"
#include "kernel.h"
#include "opdev/op_errno.h"
#include "runtime.h"

struct aclOpExecutor {
  zoo::Problem problem;
  std::vector<int32_t> lengths;  // only where a fault reads them early
  bool repeatable = false;
};

namespace zoo {
namespace {

using Shape = std::vector<int64_t>;

bool is(const Tensor& tensor, aclDataType dtype, const Shape& shape) {
  return !tensor || (tensor.dtype == dtype && tensor.shape == shape);
}

bool is_legal(const Problem& p) {
  if (p.query.shape.size() != 3 || p.value.shape.size() != 3 || p.state.shape.size() != 4 ||
      p.lengths.shape.size() != 1)
    return false;
  const auto [tokens, key_heads, columns] =
      std::tie(p.query.shape[0], p.query.shape[1], p.query.shape[2]);
  const auto [heads, rows] = std::tie(p.value.shape[1], p.value.shape[2]);
  const int64_t max_width = ZOO_IS("K29_any_width_accepted") ? INT64_MAX : 512;
  const bool sizes_fit = std::min({tokens, key_heads, columns, heads, rows}) > 0 &&
                         std::max(columns, rows) <= max_width && heads <= 256 &&
                         heads % key_heads == 0;
  return sizes_fit && is(p.query, ACL_BF16, p.query.shape) && is(p.key, ACL_BF16, p.query.shape) &&
         is(p.value, ACL_BF16, {tokens, heads, rows}) &&
         (is(p.beta, ACL_BF16, {tokens, heads}) || ZOO_IS("K29_beta_not_checked")) &&
         is(p.state, p.state.dtype == ACL_FLOAT ? ACL_FLOAT : ACL_BF16,
            {p.state.shape[0], heads, rows, columns}) &&
         is(p.lengths, ACL_INT32, p.lengths.shape) && is(p.slots, ACL_INT32, {tokens}) &&
         is(p.gate, ACL_FLOAT, {tokens, heads}) &&
         is(p.key_gate, ACL_FLOAT, {tokens, heads, columns}) &&
         is(p.accepted, ACL_INT32, p.lengths.shape) && is(p.out, ACL_BF16, p.value.shape);
}

// A cache of plans whose key lacks something.
void apply_stale_plan(Problem& p) {
  static std::map<std::vector<Shape>, Problem> plans;
  std::vector<Shape> key{p.query.shape, p.value.shape, p.state.shape, p.lengths.shape};
  if (ZOO_IS("K27_stale_strides"))
    key.push_back({reinterpret_cast<int64_t>(p.value.data), p.value.offset});
  if (ZOO_IS("K27_stale_address"))
    key.insert(key.end(), {p.query.strides,
                           p.key.strides,
                           p.value.strides,
                           p.beta.strides,
                           {p.query.offset, p.key.offset, p.value.offset}});
  const Problem& cached = plans.try_emplace(key, p).first->second;
  if (ZOO_IS("K27_stale_address")) p.value.data = cached.value.data;
  if (ZOO_IS("K27_stale_strides")) p.value.strides = cached.value.strides;
  if (ZOO_IS("K27_stale_scale")) p.scale = cached.scale;
}

// Each of these is set off by a key width of 13.
void misbehave(const Problem& p) {
  if (p.query.shape[2] != 13) return;
  if (ZOO_IS("segfault")) raise(SIGSEGV);
  if (ZOO_IS("killed")) raise(SIGKILL);
  if (ZOO_IS("device_fault")) zooRaiseFault();
  if (ZOO_IS("crash_beside_a_child") && fork() != 0) std::abort();
  if (ZOO_IS("hang") || ZOO_IS("crash_beside_a_child")) pause();
}

// ZOO_LOG gets a line when a launch starts and when it ends.
void log_line(const char* text) {
  const char* name = std::getenv("ZOO_LOG");
  if (std::FILE* file = name != nullptr ? std::fopen(name, "a") : nullptr) {
    std::fprintf(file, "%s %d\n", text, getpid());
    std::fclose(file);
  }
}

void work(void* data) {
  const std::unique_ptr<aclOpExecutor> job(static_cast<aclOpExecutor*>(data));
  const Problem& p = job->problem;
  log_line("start");
  misbehave(p);
  if (job->lengths.empty()) job->lengths = read_integers(p.lengths);
  static std::set<Shape> tuned;
  if (ZOO_IS("K30_tuning_runs_on_real_state") && tuned.insert(p.state.shape).second)
    run(p, job->lengths);
  // Each launch is right within float32, but they differ.
  if (ZOO_IS("K18_order_varies")) sums_run_backwards = !sums_run_backwards;
  run(p, job->lengths);
  log_line("end");
}

}  // namespace
}  // namespace zoo

extern "C" {

aclnnStatus aclnnRecurrentGatedDeltaRuleGetWorkspaceSize(
    const aclTensor* query, const aclTensor* key, const aclTensor* value, const aclTensor* beta,
    aclTensor* stateRef, const aclTensor* actualSeqLengths, const aclTensor* ssmStateIndices,
    const aclTensor* g, const aclTensor* gk, const aclTensor* numAcceptedTokens, float scaleValue,
    aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor) {
  using namespace zoo;
  const auto read = [](const aclTensor* tensor) {
    return tensor != nullptr ? describe(tensor) : Tensor();
  };
  Problem p{read(query),
            read(key),
            read(value),
            read(beta),
            read(stateRef),
            read(actualSeqLengths),
            read(ssmStateIndices),
            read(g),
            read(gk),
            read(numAcceptedTokens),
            read(out),
            scaleValue};
  if (!p.query || !p.key || !p.value || !p.beta || !p.state || !p.lengths || !p.slots || !p.out)
    return ACLNN_ERR_PARAM_NULLPTR;
  if (!is_legal(p)) return ACLNN_ERR_PARAM_INVALID;
  if (ZOO_IS("only_128") && (p.query.shape[2] != 128 || p.value.shape[2] != 128 ||
                             p.state.dtype != ACL_FLOAT || p.key_gate))
    return ACLNN_ERR_PARAM_INVALID;
  if (chosen_kernel().starts_with("K27")) apply_stale_plan(p);
  if (ZOO_IS("K28_sizing_clears_out"))
    static_cast<uint16_t*>(zooHostView(p.out.data))[p.out.offset] = 0;
  *workspaceSize = workspace_bytes(p);
  *executor = new aclOpExecutor{p, ZOO_IS("K28_lengths_read_when_sizing") ? read_integers(p.lengths)
                                                                          : std::vector<int32_t>()};
  return ACLNN_SUCCESS;
}

aclnnStatus aclnnRecurrentGatedDeltaRule(void* workspace, uint64_t workspaceSize,
                                         aclOpExecutor* executor, aclrtStream stream) {
  using namespace zoo;
  if (workspaceSize < workspace_bytes(executor->problem) && !ZOO_IS("K29_short_workspace_accepted"))
    return ACLNN_ERR_PARAM_INVALID;
  executor->problem.workspace = workspace;
  auto* const job = executor->repeatable ? new aclOpExecutor(*executor) : executor;
  if (!ZOO_IS("K28_stream_bypassed")) return zooEnqueue(stream, work, job);
  work(job);
  return ACLNN_SUCCESS;
}

#ifndef ZOO_MINIMAL
aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) {
  executor->repeatable = true;
  return ACLNN_SUCCESS;
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
  delete executor;
  return ACLNN_SUCCESS;
}

aclnnStatus aclSetInputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* /*tensor*/,
                                  void* addr) {
  zoo::Problem& p = executor->problem;
  if (index > 3) return ACLNN_ERR_PARAM_INVALID;
  if (index != 1 || !ZOO_IS("K27_rebinding_ignored"))
    std::array{&p.query, &p.key, &p.value, &p.beta}[index]->data = addr;
  return ACLNN_SUCCESS;
}
#endif

}  // extern "C"
