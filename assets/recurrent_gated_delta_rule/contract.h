// Where the documented contract ends, and opgate's own library goes on.
#pragma once

#include "core/spec.h"

namespace opgate::recurrent_gated_delta_rule {

// The longest sequence that every library must take.
inline constexpr int64_t kContractLength = 8;

std::vector<Extension> extensions();
Dims sequence_lengths(const Call& call);

}  // namespace opgate::recurrent_gated_delta_rule
