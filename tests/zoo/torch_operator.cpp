// opgate::recurrent_gated_delta_rule around the right C kernel, with the faults of a wrapper.
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <cmath>

#include "aclnnop/aclnn_recurrent_gated_delta_rule.h"
#include "e2e/ops/acl_call.h"
#include "kernel.h"

namespace {

using at::Tensor;
using opgate::torch_ops::Descriptor;
using Optional = std::optional<Tensor>;

Tensor meta(const Tensor& /*query*/, const Tensor& /*key*/, const Tensor& value,
            const Tensor& /*state*/, const Optional& /*beta*/, std::optional<double> /*scale*/,
            const Optional& /*lengths*/, const Optional& /*slots*/, const Optional& /*accepted*/,
            const Optional& /*gate*/, const Optional& /*key_gate*/) {
  if (ZOO_IS("K32_meta_keeps_strides_of_value")) return value.clone();
  return at::empty_symint(
      value.sym_sizes(),
      value.options().dtype(ZOO_IS("K32_meta_dtype") ? at::kFloat : value.scalar_type()));
}

Tensor run(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& state,
           const Optional& beta, std::optional<double> scale, const Optional& lengths,
           const Optional& slots, const Optional& accepted, const Optional& gate,
           const Optional& key_gate) {
  Tensor out = at::empty(value.sizes(), value.options());
  if (ZOO_IS("K31_output_cached")) {
    static auto* const cached = new Tensor(out);
    if (cached->sizes() != out.sizes()) *cached = out;
    out = *cached;
  }
  const Tensor written =
      ZOO_IS("K15_output_never_filled") ? at::empty(value.sizes(), value.options()) : out;
  opgate::torch_ops::call(
      aclnnRecurrentGatedDeltaRuleGetWorkspaceSize, aclnnRecurrentGatedDeltaRule,
      Descriptor("query", query), Descriptor("key", key), Descriptor("value", value),
      Descriptor("beta", beta),
      Descriptor("state", ZOO_IS("K06_contiguous_copy") ? state.contiguous() : state),
      Descriptor("lengths", lengths), Descriptor("slots", slots), Descriptor("g", gate),
      Descriptor("gk", key_gate), Descriptor("accepted", accepted),
      static_cast<float>(scale.value_or(NAN)), Descriptor("out", written));
  if (ZOO_IS("K14_past_returned_tensor")) static_cast<uint16_t*>(out.data_ptr())[out.numel()] = 0;
  return ZOO_IS("K32_wrong_shape") ? out.flatten(1) : out;
}

}  // namespace

TORCH_LIBRARY(opgate, library) {
  const std::string schema =
      std::string("recurrent_gated_delta_rule(Tensor query, Tensor key, Tensor value, ") +
      (ZOO_IS("K26_write_undeclared") ? "Tensor" : "Tensor(a!)") +
      " state, *, Tensor? beta=None, float? scale=None, Tensor? actual_seq_lengths=None, "
      "Tensor? ssm_state_indices=None, Tensor? num_accepted_tokens=None, Tensor? g=None, "
      "Tensor? gk=None) -> Tensor";
  library.def(schema.c_str());
  library.impl("recurrent_gated_delta_rule", c10::DispatchKey::CPU, TORCH_FN(run));
  library.impl("recurrent_gated_delta_rule", c10::DispatchKey::Meta, TORCH_FN(meta));
}
