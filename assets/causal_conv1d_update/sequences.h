// The sequences that a call's index tensors describe.
#pragma once

#include "core/spec.h"

namespace opgate::causal_conv1d_update {

struct Sequence {
  int64_t length, row, accepted;
  bool is_skipped;
};

// Throws InvalidCase.
std::vector<Sequence> sequences_of(const Call& call);
// The most tokens, and the highest accepted count, that the state has room for.
int64_t room_in(const Call& call);

void fill_indices(Call& call, IndexFill fill, Random& random);
void finish_inputs(Call& call);
int64_t state_bytes(const Call& call);

}  // namespace opgate::causal_conv1d_update
