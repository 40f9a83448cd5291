// torch.ops.opgate.recurrent_gated_delta_rule
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <cmath>

#include "aclnnop/aclnn_recurrent_gated_delta_rule.h"
#include "e2e/ops/acl_call.h"

namespace opgate::torch_ops {
namespace {

using at::Tensor;
using Optional = std::optional<Tensor>;

// The meta kernel. It keeps sizes symbolic, and the real kernel makes its output with it too.
Tensor make_output(const Tensor& query, const Tensor& /*key*/, const Tensor& value,
                   const Tensor& /*state*/, const Optional& beta, std::optional<double> /*scale*/,
                   const Optional& lengths, const Optional& slots, const Optional& /*accepted*/,
                   const Optional& /*gate*/, const Optional& /*key_gate*/) {
  // The schema lets these be None, as the one that it mirrors does.
  TORCH_CHECK(beta.has_value(), "beta is None; it is required");
  TORCH_CHECK(lengths.has_value(), "actual_seq_lengths is None; it is required");
  TORCH_CHECK(slots.has_value(), "ssm_state_indices is None; it is required");
  TORCH_CHECK(query.dim() == 3, "query has shape ", query.sym_sizes(),
              "; it must have rank 3: (T, Nk, Dk)");
  TORCH_CHECK(value.dim() == 3, "value has shape ", value.sym_sizes(),
              "; it must have rank 3: (T, Nv, Dv)");
  return at::empty_symint(value.sym_sizes(), value.options());
}

Tensor run(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& state,
           const Optional& beta, std::optional<double> scale, const Optional& lengths,
           const Optional& slots, const Optional& accepted, const Optional& gate,
           const Optional& key_gate) {
  Tensor out =
      make_output(query, key, value, state, beta, scale, lengths, slots, accepted, gate, key_gate);
  call(aclnnRecurrentGatedDeltaRuleGetWorkspaceSize, aclnnRecurrentGatedDeltaRule,
       Descriptor("query", query), Descriptor("key", key), Descriptor("value", value),
       Descriptor("beta", beta), Descriptor("state", state),
       Descriptor("actual_seq_lengths", lengths), Descriptor("ssm_state_indices", slots),
       Descriptor("g", gate), Descriptor("gk", key_gate),
       Descriptor("num_accepted_tokens", accepted),
       static_cast<float>(scale.value_or(1 / std::sqrt(static_cast<double>(query.size(2))))),
       Descriptor("out", out));
  mark_mutated(state);
  return out;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(opgate, library) {
  library.def(
      "recurrent_gated_delta_rule(Tensor query, Tensor key, Tensor value, Tensor(a!) state, *, "
      "Tensor? beta=None, float? scale=None, Tensor? actual_seq_lengths=None, "
      "Tensor? ssm_state_indices=None, Tensor? num_accepted_tokens=None, Tensor? g=None, "
      "Tensor? gk=None) -> Tensor",
      {at::Tag::pt2_compliant_tag});
  for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA})
    library.impl("recurrent_gated_delta_rule", key, TORCH_FN(run));
  library.impl("recurrent_gated_delta_rule", c10::DispatchKey::Meta, TORCH_FN(make_output));
}

}  // namespace opgate::torch_ops
