// Finds what each tensor of whole numbers holds: indices, lengths, offsets or plain numbers.
#pragma once

#include "engine/learning/teacher.h"

namespace opgate::learning {

// By the example's values alone: lengths whose sum is a size, and twins.
void find_sums(Model& model);

// Until its role is known, an index tensor holds a value that suits any.
TensorModel harmless(TensorModel tensor);

// `example` is the tensor at that place before it was made harmless. Says whether it found the
// role.
bool find_role(Model& model, int place, TensorModel example, const Teacher& teacher);

// What the example shows of how its indices and lengths relate to each other.
void find_relations(Model& model, const Teacher& teacher);

}  // namespace opgate::learning
