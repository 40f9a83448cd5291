#include "aclnn_api/ops/recurrent_gated_delta_rule/arguments.h"
#include "aclnn_api/runtime/executor.h"
#include "aclnn_api/runtime/kernels.h"
#include "aclnnop/aclnn_recurrent_gated_delta_rule.h"

namespace opgate::acl {
namespace {

class DeltaRule final : public Executor {
 public:
  DeltaRule(const aclTensor* query, const aclTensor* key, const aclTensor* value,
            const aclTensor* beta, const aclTensor* state, const aclTensor* lengths,
            const aclTensor* slots, const aclTensor* gate, const aclTensor* key_gate,
            const aclTensor* accepted, float scale, const aclTensor* out)
      : query_("query", query, Access::input),
        key_("key", key, Access::input),
        value_("value", value, Access::input),
        beta_("beta", beta, Access::input),
        state_("stateRef", state, Access::in_place),
        lengths_("actualSeqLengths", lengths, Access::input),
        slots_("ssmStateIndices", slots, Access::input),
        gate_("g", gate, Access::optional_input),
        key_gate_("gk", key_gate, Access::optional_input),
        accepted_("numAcceptedTokens", accepted, Access::optional_input),
        out_("out", out, Access::output) {
    arguments_.scale = scale;
    check_dtypes();
    read_sizes();
    check_shapes();
  }

  std::vector<Operand*> operands() override {
    return {&query_, &key_,  &value_,    &beta_,     &state_, &lengths_,
            &slots_, &gate_, &key_gate_, &accepted_, &out_};
  }

 private:
  void launch(Stream& stream) override {
    arguments_.query = query_.strided<3>();
    arguments_.key = key_.strided<3>();
    arguments_.value = value_.strided<3>();
    arguments_.beta = beta_.strided<2>();
    arguments_.state = state_.strided<4>();
    arguments_.lengths = lengths_.strided<1>();
    arguments_.slots = slots_.strided<1>();
    arguments_.gate = gate_.strided<2>();
    arguments_.key_gate = key_gate_.strided<3>();
    arguments_.accepted = accepted_.strided<1>();
    arguments_.out = out_.strided<3>();
    queue_kernel<&delta_rule_cpu>(stream, arguments_, delta_rule_cuda);
  }

  void check_dtypes() {
    query_.expect_dtype({ACL_BF16, ACL_FLOAT16});
    for (const Operand* operand : {&key_, &value_, &beta_, &out_})
      operand->expect_dtype({query_.dtype()});
    state_.expect_dtype({query_.dtype(), ACL_FLOAT});
    for (const Operand* operand : {&lengths_, &slots_, &accepted_})
      operand->expect_dtype({ACL_INT32});
    for (const Operand* operand : {&gate_, &key_gate_}) operand->expect_dtype({ACL_FLOAT});
    arguments_.dtype = query_.dtype();
    arguments_.state_dtype = state_.dtype();
  }

  void read_sizes() {
    query_.expect_rank(3, "(T, Nk, Dk)");
    value_.expect_rank(3, "(T, Nv, Dv)");
    state_.expect_rank(4, "(Blocks, Nv, Dv, Dk)");
    lengths_.expect_rank(1, "(B)");
    const auto size = [](const Operand& operand, std::size_t axis, int64_t limit,
                         const char* meaning) {
      expect_within(operand.dim(axis), 1, limit, meaning);
      return operand.dim(axis);
    };
    DeltaRuleArguments& a = arguments_;
    a.tokens = size(query_, 0, INT32_MAX, "T (axis 0 of query)");
    a.key_heads = size(query_, 1, DeltaRuleArguments::kMaxHeads, "Nk (axis 1 of query)");
    a.key_width = size(query_, 2, DeltaRuleArguments::kMaxWidth, "Dk (axis 2 of query)");
    a.value_heads = size(value_, 1, DeltaRuleArguments::kMaxHeads, "Nv (axis 1 of value)");
    a.value_width = size(value_, 2, DeltaRuleArguments::kMaxWidth, "Dv (axis 2 of value)");
    a.blocks = size(state_, 0, INT64_MAX, "Blocks (axis 0 of stateRef)");
    a.sequences = size(lengths_, 0, INT32_MAX, "B (axis 0 of actualSeqLengths)");
    if (a.value_heads % a.key_heads != 0) {
      refuse(ACLNN_ERR_PARAM_INVALID, "Nv (axis 1 of value) is ", a.value_heads,
             "; it must be a multiple of Nk (axis 1 of query), which is ", a.key_heads);
    }
  }

  void check_shapes() const {
    const DeltaRuleArguments& a = arguments_;
    key_.expect_shape({a.tokens, a.key_heads, a.key_width}, "(T, Nk, Dk)");
    value_.expect_shape({a.tokens, a.value_heads, a.value_width}, "(T, Nv, Dv)");
    beta_.expect_shape({a.tokens, a.value_heads}, "(T, Nv)");
    state_.expect_shape({a.blocks, a.value_heads, a.value_width, a.key_width},
                        "(Blocks, Nv, Dv, Dk)");
    slots_.expect_shape({a.tokens}, "(T)");
    gate_.expect_shape({a.tokens, a.value_heads}, "(T, Nv)");
    key_gate_.expect_shape({a.tokens, a.value_heads, a.key_width}, "(T, Nv, Dk)");
    accepted_.expect_shape({a.sequences}, "(B)");
    out_.expect_shape({a.tokens, a.value_heads, a.value_width}, "(T, Nv, Dv)");
  }

  Operand query_, key_, value_, beta_, state_, lengths_, slots_, gate_, key_gate_, accepted_, out_;
  DeltaRuleArguments arguments_{};
};

}  // namespace

extern "C" {

aclnnStatus aclnnRecurrentGatedDeltaRuleGetWorkspaceSize(
    const aclTensor* query, const aclTensor* key, const aclTensor* value, const aclTensor* beta,
    aclTensor* stateRef, const aclTensor* actualSeqLengths, const aclTensor* ssmStateIndices,
    const aclTensor* g, const aclTensor* gk, const aclTensor* numAcceptedTokens, float scaleValue,
    aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return plan<DeltaRule>(__func__, workspaceSize, executor, query, key, value, beta, stateRef,
                         actualSeqLengths, ssmStateIndices, g, gk, numAcceptedTokens, scaleValue,
                         out);
}

OPGATE_DEFINE_EXECUTE(aclnnRecurrentGatedDeltaRule, DeltaRule)

}  // extern "C"
}  // namespace opgate::acl
