#include "aclnnop/aclnn_causal_conv1d_update.h"
#include "e2e/ops/define.h"

namespace opgate::torch_ops::causal_conv1d_update {
namespace {

Tensor make_output(const Tensor& x, const Tensor& /*state*/, const Tensor& /*weight*/,
                   const Optional& /*bias*/, std::string_view /*activation*/,
                   const Optional& /*rows*/, const Optional& /*accepted*/,
                   const Optional& /*starts*/, int64_t /*longest*/, int64_t /*null_row*/,
                   const Optional& /*last_block*/, const Optional& /*first_state*/) {
  return dense_like(x);
}

Tensor run(const Tensor& x, const Tensor& state, const Tensor& weight, const Optional& bias,
           std::string_view activation, const Optional& rows, const Optional& accepted,
           const Optional& starts, int64_t longest, int64_t null_row, const Optional& last_block,
           const Optional& first_state) {
  Tensor y = dense_like(x);
  call(aclnnCausalConv1dUpdateGetWorkspaceSize, aclnnCausalConv1dUpdate, Descriptor("x", x),
       Descriptor("weight", weight), Updated("conv_state", state), Descriptor("bias", bias),
       Descriptor("query_start_loc", starts), Descriptor("conv_state_indices", rows),
       Descriptor("num_accepted_tokens", accepted),
       Descriptor("block_idx_last_scheduled_token", last_block),
       Descriptor("initial_state_idx", first_state), std::string(activation).c_str(), null_row,
       longest, Descriptor("y", y));
  return y;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(opgate, library) {
  define<run, make_output>(
      library, "causal_conv1d_update",
      "(Tensor x, Tensor(a!) conv_state, Tensor weight, *, Tensor? bias=None, str "
      "activation='silu', Tensor? conv_state_indices=None, Tensor? num_accepted_tokens=None, "
      "Tensor? query_start_loc=None, int max_query_len=-1, int null_block_id=0, Tensor? "
      "block_idx_last_scheduled_token=None, Tensor? initial_state_idx=None) -> Tensor");
}

}  // namespace opgate::torch_ops::causal_conv1d_update
