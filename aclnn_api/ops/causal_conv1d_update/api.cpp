#include "aclnn_api/ops/causal_conv1d_update/arguments.h"
#include "aclnn_api/runtime/executor.h"
#include "aclnn_api/runtime/kernels.h"
#include "aclnnop/aclnn_causal_conv1d_update.h"

namespace opgate::acl {
namespace {

class ConvUpdate final : public Executor {
 public:
  ConvUpdate(const std::array<const aclTensor*, 10>& tensors, const char* activation,
             int64_t null_row)
      : x_("x", tensors[0], Access::input),
        weight_("weight", tensors[1], Access::input),
        state_("convStatesRef", tensors[2], Access::in_place),
        bias_("biasOptional", tensors[3], Access::optional_input),
        starts_("queryStartLocOptional", tensors[4], Access::optional_input),
        rows_("cacheIndicesOptional", tensors[5], Access::optional_input),
        accepted_("numAcceptedTokensOptional", tensors[6], Access::optional_input),
        last_block_("blockIdxLastScheduledTokenOptional", tensors[7], Access::optional_input),
        first_state_("initialStateIdxOptional", tensors[8], Access::optional_input),
        y_("y", tensors[9], Access::output) {
    const std::string_view name =
        activation != nullptr && *activation != '\0' ? activation : "silu";
    if (name != "silu" && name != "none")
      refuse(ACLNN_ERR_PARAM_INVALID, "activation is '", name.substr(0, 40),
             "'; it must be silu or none");
    x_.expect_dtype(kFloatTypes);
    for (const Operand* operand : {&weight_, &state_, &bias_, &y_})
      operand->expect_dtype({x_.dtype()});
    for (const Operand* operand : {&starts_, &rows_, &accepted_, &last_block_, &first_state_})
      operand->expect_dtype({ACL_INT32});
    arguments_.has_silu = name == "silu";
    arguments_.null_row = null_row;
    arguments_.dtype = x_.dtype();
    read_sizes();
    check_shapes();
    stage_unless_dense(x_.rank() - 1, {&x_, &y_});
    stage_unless_dense(1, {&weight_});
    stage_unless_dense(0, {&bias_});
  }

  std::vector<Operand*> operands() override {
    return {&x_,    &weight_,   &state_,      &bias_,        &starts_,
            &rows_, &accepted_, &last_block_, &first_state_, &y_};
  }

 private:
  void read_sizes() {
    x_.expect_rank(2, 3);
    weight_.expect_rank(2, "(K, D)");
    state_.expect_rank(3, "(N, SL, D)");
    starts_.expect_rank(1, "(B + 1)");
    if (x_.rank() == 2 && (!starts_.present() || !accepted_.present()))
      refuse(ACLNN_ERR_PARAM_INVALID, "x has shape ", dims_text(x_.shape()),
             "; with rank 2 it needs queryStartLoc and numAcceptedTokens");
    ConvArguments& a = arguments_;
    a.tokens = x_.dim(0);
    a.sequences = x_.rank() == 2 ? starts_.dim(0) - 1 : a.tokens;
    a.channels = x_.shape().back();
    a.pool_rows = state_.dim(0);
    a.state_length = state_.dim(1);
    expect_within(weight_.dim(0), accepted_.present() ? ConvArguments::kMaxTaps : 2,
                  ConvArguments::kMaxTaps,
                  accepted_.present() ? "with numAcceptedTokens, K (axis 0 of weight)"
                                      : "K (axis 0 of weight)");
    a.taps = static_cast<int>(weight_.dim(0));
    expect_within(a.tokens, 1, INT32_MAX, "T (axis 0 of x)");
    expect_within(a.sequences, 1, INT32_MAX, "B (the number of sequences)");
    expect_within(a.channels, 1, INT32_MAX, "D (the last axis of x)");
    expect_within(a.pool_rows, a.sequences, INT32_MAX, "N (axis 0 of convStatesRef)");
    expect_within(a.state_length, a.taps - 1, INT32_MAX, "SL (axis 1 of convStatesRef)");
  }

  void check_shapes() const {
    const ConvArguments& a = arguments_;
    if (x_.rank() == 3) x_.expect_shape({a.tokens, 1, a.channels}, "(B, 1, D)");
    y_.expect_dims(x_.shape(), "the shape of x");
    weight_.expect_shape({a.taps, a.channels}, "(K, D)");
    state_.expect_shape({a.pool_rows, a.state_length, a.channels}, "(N, SL, D)");
    bias_.expect_shape({a.channels}, "(D)");
    starts_.expect_shape({a.sequences + 1}, "(B + 1)");
    for (const Operand* operand : {&rows_, &accepted_, &last_block_, &first_state_})
      operand->expect_shape({a.sequences}, "(B)");
  }

  void launch(Stream& stream) override {
    arguments_.x = x_.strided<1>();
    arguments_.y = y_.strided<1>();
    arguments_.weight = weight_.strided<1>();
    arguments_.bias = bias_.address();
    arguments_.state = state_.strided<3>();
    arguments_.starts = starts_.strided<1>();
    arguments_.rows = rows_.strided<1>();
    arguments_.accepted = accepted_.strided<1>();
    queue_kernel<&causal_conv1d_update_cpu>(stream, arguments_, causal_conv1d_update_cuda);
  }

  Operand x_, weight_, state_, bias_, starts_, rows_, accepted_, last_block_, first_state_, y_;
  ConvArguments arguments_{};
};

}  // namespace

extern "C" {

aclnnStatus aclnnCausalConv1dUpdateGetWorkspaceSize(
    const aclTensor* x, const aclTensor* weight, aclTensor* convStatesRef,
    const aclTensor* biasOptional, const aclTensor* queryStartLocOptional,
    const aclTensor* cacheIndicesOptional, const aclTensor* numAcceptedTokensOptional,
    const aclTensor* blockIdxLastScheduledTokenOptional, const aclTensor* initialStateIdxOptional,
    const char* activation, int64_t nullBlockId, int64_t /*maxQueryLen*/, aclTensor* y,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return plan<ConvUpdate>(__func__, workspaceSize, executor,
                          std::array<const aclTensor*, 10>{
                              x, weight, convStatesRef, biasOptional, queryStartLocOptional,
                              cacheIndicesOptional, numAcceptedTokensOptional,
                              blockIdxLastScheduledTokenOptional, initialStateIdxOptional, y},
                          activation, nullBlockId);
}
OPGATE_DEFINE_EXECUTE(aclnnCausalConv1dUpdate, ConvUpdate)

}  // extern "C"
}  // namespace opgate::acl
