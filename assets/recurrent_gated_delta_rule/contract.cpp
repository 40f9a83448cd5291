#include "assets/recurrent_gated_delta_rule/contract.h"
#include "core/spec_tools.h"

#include <algorithm>

namespace opgate::recurrent_gated_delta_rule {
namespace {

// Axes 0 and 1 may be padded.
bool has_other_state_strides(const Call& call) {
  const Layout& layout = call.tensor("state")->layout;
  int64_t span = 1;
  for (std::size_t axis = 4; axis-- > 0;) {
    if (layout.shape[axis] == 1) continue;
    if (axis < 2 ? layout.strides[axis] < span : layout.strides[axis] != span) return true;
    span = layout.strides[axis] * layout.shape[axis];
  }
  return false;
}

bool has_other_lengths(const Call& call) {
  const auto [shortest, longest] = std::ranges::minmax(sequence_lengths(call));
  return shortest < 1 || longest > kContractLength;
}

bool shares_blocks(const Call& call) {
  Dims slots = integers_of(*call.tensor("ssm_state_indices"));
  if (call.tensor("state")->layout.shape[0] < std::ssize(slots)) return true;
  std::erase_if(slots, [](int64_t slot) { return slot < 0; });
  std::ranges::sort(slots);
  return std::ranges::adjacent_find(slots) != slots.end();
}

}  // namespace

Dims sequence_lengths(const Call& call) { return integers_of(*call.tensor("actual_seq_lengths")); }

std::vector<Extension> extensions() {
  return {
      {"float16", "float16 data",
       [](const Call& call) { return call.tensor("query")->dtype == DType::float16; }},
      {"state_strides", "a state with other strides than padding on axes 0 and 1",
       has_other_state_strides},
      {"any_length", "a sequence of 0 or more than 8 tokens", has_other_lengths},
      {"shared_blocks", "fewer blocks than tokens", shares_blocks},
      {"padding", "a negative block",
       [](const Call& call) {
         return std::ranges::min(integers_of(*call.tensor("ssm_state_indices"))) < 0;
       }},
      {"default_scale", "no scale",
       [](const Call& call) { return call.argument("scale").value.index() == 0; }},
      checked_indices(),
  };
}

}  // namespace opgate::recurrent_gated_delta_rule
