#include <cmath>

#include "aclnnop/aclnn_recurrent_gated_delta_rule.h"
#include "e2e/ops/define.h"

namespace opgate::torch_ops::recurrent_gated_delta_rule {
namespace {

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
  return dense_like(value);
}

Tensor run(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& state,
           const Optional& beta, std::optional<double> scale, const Optional& lengths,
           const Optional& slots, const Optional& accepted, const Optional& gate,
           const Optional& key_gate) {
  Tensor out =
      make_output(query, key, value, state, beta, scale, lengths, slots, accepted, gate, key_gate);
  call(aclnnRecurrentGatedDeltaRuleGetWorkspaceSize, aclnnRecurrentGatedDeltaRule,
       Descriptor("query", query), Descriptor("key", key), Descriptor("value", value),
       Descriptor("beta", beta), Updated("state", state), Descriptor("actual_seq_lengths", lengths),
       Descriptor("ssm_state_indices", slots), Descriptor("g", gate), Descriptor("gk", key_gate),
       Descriptor("num_accepted_tokens", accepted),
       static_cast<float>(scale.value_or(1 / std::sqrt(static_cast<double>(query.size(2))))),
       Descriptor("out", out));
  return out;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(opgate, library) {
  define<run, make_output>(
      library, "recurrent_gated_delta_rule",
      "(Tensor query, Tensor key, Tensor value, Tensor(a!) state, *, "
      "Tensor? beta=None, float? scale=None, Tensor? actual_seq_lengths=None, "
      "Tensor? ssm_state_indices=None, Tensor? num_accepted_tokens=None, Tensor? g=None, "
      "Tensor? gk=None) -> Tensor");
}

}  // namespace opgate::torch_ops::recurrent_gated_delta_rule
