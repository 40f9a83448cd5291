// The recurrent gated delta rule, written to be read: one row of the state at a time.
#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "aclnnop/aclnn_recurrent_gated_delta_rule.h"
#include "opdev/op_errno.h"
#include "tensor.h"

// What the first call hands to the second. Its content is each library's own affair.
struct aclOpExecutor {
  Tensor query, key, value, beta, state, lengths, slots, gate, key_gate, accepted, out;
  float scale;
};

namespace {

bool is_legal(const aclOpExecutor& call) {
  const int64_t tokens = call.query.size(0);
  const int64_t key_heads = call.query.size(1);
  const int64_t columns = call.query.size(2);
  const int64_t heads = call.value.size(1);
  const int64_t rows = call.value.size(2);
  const Tensor::Dims state{call.state.size(0), heads, rows, columns};
  const Tensor::Dims sequences{call.lengths.size(0)};
  return std::min({tokens, key_heads, columns, heads, rows}) > 0 && heads <= 256 &&
         std::max(rows, columns) <= 512 && heads % key_heads == 0 &&
         call.query.is(ACL_BF16, {tokens, key_heads, columns}) &&
         call.key.is(ACL_BF16, {tokens, key_heads, columns}) &&
         call.value.is(ACL_BF16, {tokens, heads, rows}) &&
         call.out.is(ACL_BF16, {tokens, heads, rows}) && call.beta.is(ACL_BF16, {tokens, heads}) &&
         (call.state.is(ACL_BF16, state) || call.state.is(ACL_FLOAT, state)) &&
         call.lengths.is(ACL_INT32, sequences) && call.slots.is(ACL_INT32, {tokens}) &&
         (!call.gate.present() || call.gate.is(ACL_FLOAT, {tokens, heads})) &&
         (!call.key_gate.present() || call.key_gate.is(ACL_FLOAT, {tokens, heads, columns})) &&
         (!call.accepted.present() || call.accepted.is(ACL_INT32, sequences));
}

// Takes one token into row i of one head's state, which stays in float32 between tokens.
void step(const aclOpExecutor& call, int64_t token, int64_t head, int64_t i,
          std::vector<float>& row) {
  const int64_t key_head = head / (call.value.size(1) / call.key.size(1));
  const float gate = call.gate.present() ? call.gate.get({token, head}) : 0;
  float recalled = 0;
  for (int64_t j = 0; j < std::ssize(row); ++j) {
    row[j] *= std::exp(gate + (call.key_gate.present() ? call.key_gate.get({token, head, j}) : 0));
    recalled += row[j] * call.key.get({token, key_head, j});
  }

  const float delta = call.beta.get({token, head}) * (call.value.get({token, head, i}) - recalled);
  float out = 0;
  for (int64_t j = 0; j < std::ssize(row); ++j) {
    row[j] += delta * call.key.get({token, key_head, j});
    out += row[j] * (call.scale * call.query.get({token, key_head, j}));
    call.state.set({call.slots.integer(token), head, i, j}, row[j]);
  }
  call.out.set({token, head, i}, out);
}

void run(void* executor) {
  const std::unique_ptr<aclOpExecutor> call(static_cast<aclOpExecutor*>(executor));
  std::vector<float> row(call->key.size(2));
  int64_t first = 0;
  for (int64_t sequence = 0; sequence < call->lengths.size(0); ++sequence) {
    const int64_t end = first + call->lengths.integer(sequence);
    const int64_t accepted = call->accepted.present() ? call->accepted.integer(sequence) : 1;
    const int64_t start_block = call->slots.integer(first + accepted - 1);
    for (int64_t head = 0; head < call->value.size(1); ++head) {
      for (int64_t i = 0; i < call->value.size(2); ++i) {
        for (int64_t j = 0; j < std::ssize(row); ++j)
          row[j] = call->state.get({start_block, head, i, j});
        for (int64_t token = first; token < end; ++token) step(*call, token, head, i, row);
      }
    }
    first = end;
  }
}

}  // namespace

aclnnStatus aclnnRecurrentGatedDeltaRuleGetWorkspaceSize(
    const aclTensor* query, const aclTensor* key, const aclTensor* value, const aclTensor* beta,
    aclTensor* stateRef, const aclTensor* actualSeqLengths, const aclTensor* ssmStateIndices,
    const aclTensor* g, const aclTensor* gk, const aclTensor* numAcceptedTokens, float scaleValue,
    aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor) {
  if (query == nullptr || key == nullptr || value == nullptr || beta == nullptr ||
      stateRef == nullptr || actualSeqLengths == nullptr || ssmStateIndices == nullptr ||
      out == nullptr || workspaceSize == nullptr || executor == nullptr)
    return ACLNN_ERR_PARAM_NULLPTR;
  const aclOpExecutor call{.query = Tensor(query),
                           .key = Tensor(key),
                           .value = Tensor(value),
                           .beta = Tensor(beta),
                           .state = Tensor(stateRef),
                           .lengths = Tensor(actualSeqLengths),
                           .slots = Tensor(ssmStateIndices),
                           .gate = Tensor(g),
                           .key_gate = Tensor(gk),
                           .accepted = Tensor(numAcceptedTokens),
                           .out = Tensor(out),
                           .scale = scaleValue};
  if (!is_legal(call)) return ACLNN_ERR_PARAM_INVALID;
  *workspaceSize = 0;
  *executor = new aclOpExecutor(call);
  return ACLNN_SUCCESS;
}

// The inputs may still be on their way, so the work waits for its turn in the stream.
aclnnStatus aclnnRecurrentGatedDeltaRule(void* /*workspace*/, uint64_t /*workspaceSize*/,
                                         aclOpExecutor* executor, aclrtStream stream) {
  if (executor == nullptr) return ACLNN_ERR_PARAM_NULLPTR;
  return opgateLaunchHostFunc(stream, run, executor);
}
