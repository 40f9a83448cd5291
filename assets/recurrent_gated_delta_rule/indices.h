// The lengths, slots and accepted counts of the delta rule: how they are made, and when they are
// legal.
#pragma once

#include "core/spec.h"

namespace opgate::recurrent_gated_delta_rule {

void fill_indices(Call& call, IndexFill fill, Random& random);
void finish_inputs(Call& call);
int64_t state_bytes(const Call& call);

}  // namespace opgate::recurrent_gated_delta_rule
