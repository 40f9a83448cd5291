#include "apps/builtin_operators.h"

#include "assets/add/spec.h"
#include "assets/apply_rotary_pos_emb/spec.h"
#include "assets/causal_conv1d_update/spec.h"
#include "assets/recurrent_gated_delta_rule/spec.h"
#include "assets/rms_norm/spec.h"
#include "assets/scatter_pa_kv_cache/spec.h"
#include "assets/swi_glu/spec.h"

namespace opgate {

Registry builtin_operators() {
  return {
      recurrent_gated_delta_rule::spec(),
      causal_conv1d_update::spec(),
      rms_norm::spec(),
      rms_norm::gemma_spec(),
      rms_norm::add_spec(),
      rms_norm::inplace_add_spec(),
      swi_glu::spec(),
      apply_rotary_pos_emb::spec(),
      apply_rotary_pos_emb::v2_spec(),
      scatter_pa_kv_cache::spec(),
      add::spec(),
      add::inplace_spec(),
  };
}

}  // namespace opgate
