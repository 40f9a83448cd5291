#include "assets/recurrent_gated_delta_rule/indices.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "assets/recurrent_gated_delta_rule/contract.h"
#include "core/spec_tools.h"

namespace opgate::recurrent_gated_delta_rule {
namespace {

using Integers = std::vector<int64_t>;

Integers checked_lengths(const Call& call) {
  const Tensor& tensor = *call.tensor("actual_seq_lengths");
  Integers lengths = integers_of(tensor);
  if (const auto shortest = std::ranges::min_element(lengths); *shortest < 0) {
    throw bad_index("{}[{}] is {}; it must not be negative", tensor.label,
                    shortest - lengths.begin(), *shortest);
  }
  const int64_t total = std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
  if (const int64_t tokens = call.tensor("query")->layout.shape[0]; total != tokens) {
    throw bad_index("{} adds up to {}; it must add up to T, which is {}", tensor.label, total,
                    tokens);
  }
  return lengths;
}

// A block for each token, or where there are too few, one for each sequence.
Integers make_slots(const Integers& lengths, const Tensor& state, IndexFill fill, Random& random) {
  const int64_t blocks = state.layout.shape[0];
  const int64_t tokens = std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
  const int64_t needed =
      blocks >= tokens ? tokens : std::ssize(lengths) - std::ranges::count(lengths, 0);
  if (needed > blocks) {
    throw bad_index("{} has {} blocks; it must have one for each of the {} sequences", state.label,
                    blocks, needed);
  }
  Integers picks = pick_slots(needed, blocks, fill, random);
  if (needed == tokens) return picks;

  Integers slots;
  auto pick = picks.begin();
  for (const int64_t length : lengths) {
    if (length > 0) slots.insert(slots.end(), length, *pick++);
  }
  return slots;
}

}  // namespace

void fill_indices(Call& call, IndexFill fill, Random& random) {
  Tensor& slots = *call.tensor("ssm_state_indices");
  Tensor* accepted = call.tensor("num_accepted_tokens");
  if (Tensor& tensor = *call.tensor("actual_seq_lengths"); !tensor.data) {
    Integers lengths = even_lengths(slots.layout.elements(), tensor.layout.elements());
    // Slots or counts that the case spells out were written for even lengths.
    const bool spelled_out = slots.data || (accepted != nullptr && accepted->data);
    if (fill == IndexFill::scrambled && !spelled_out && !tensor.layout.overlaps_itself())
      scramble_lengths(lengths,
                       lengths.front() <= kContractLength ? kContractLength : 2 * lengths.front(),
                       random);
    set_integers(tensor, lengths);
  }
  const Integers lengths = checked_lengths(call);
  if (!slots.data) set_integers(slots, make_slots(lengths, *call.tensor("state"), fill, random));
  if (accepted != nullptr && !accepted->data) {
    Integers counts;
    for (const int64_t length : lengths) {
      const int64_t most = std::max<int64_t>(length, 1);
      counts.push_back(fill == IndexFill::scrambled ? random.between(1, most)
                                                    : std::min(std::ssize(counts) + 1, most));
    }
    // Where all sequences read one count, it must suit the shortest.
    if (accepted->layout.overlaps_itself()) counts = {std::ranges::min(counts)};
    set_integers(*accepted, counts);
  }
}

int64_t state_bytes(const Call& call) {
  const Tensor& state = *call.tensor("state");
  const Integers slots = integers_of(*call.tensor("ssm_state_indices"));
  const std::set<int64_t> written(slots.begin(), slots.end());
  int64_t blocks = std::distance(written.lower_bound(0), written.end());
  for (int64_t first = 0; const int64_t length : checked_lengths(call)) {
    if (length > 0 && slots[first] >= 0) ++blocks;  // the one that it starts from
    first += length;
  }
  return blocks * (state.layout.elements() / state.layout.shape[0]) * element_bytes(state.dtype);
}

void finish_inputs(Call& call) {
  Tensor& state = *call.tensor("state");
  const Tensor& slot_tensor = *call.tensor("ssm_state_indices");
  const Tensor* accepted_tensor = call.tensor("num_accepted_tokens");
  const Integers lengths = checked_lengths(call);
  const Integers slots = integers_of(slot_tensor);
  const Integers accepted =
      accepted_tensor != nullptr ? integers_of(*accepted_tensor) : Integers(lengths.size(), 1);
  const int64_t blocks = state.layout.shape[0];
  const int64_t block_size = state.layout.elements() / blocks;

  std::map<int64_t, int64_t> owners;
  std::vector<Interval> unread;
  for (int64_t b = 0, end = 0; b < std::ssize(lengths); ++b) {
    const int64_t first = std::exchange(end, end + lengths[b]);
    if (first == end) continue;
    if (accepted_tensor != nullptr && (accepted[b] < 1 || accepted[b] > lengths[b])) {
      throw bad_index("{}[{}] is {}; it must be from 1 to the sequence's length, {}",
                      accepted_tensor->label, b, accepted[b], lengths[b]);
    }
    const int64_t start = slots[first + accepted[b] - 1];
    if (start < 0) continue;  // a padded sequence
    for (int64_t t = first; t < end; ++t) {
      if (slots[t] < 0 || slots[t] >= blocks) {
        throw bad_index("{}[{}] is {}; it must be a block of {}, from 0 to {}", slot_tensor.label,
                        t, slots[t], state.label, blocks - 1);
      }
      const auto [owner, is_new] = owners.try_emplace(slots[t], b);
      if (owner->second != b) {
        throw bad_index("{}[{}] is {}, a block of sequence {}; two sequences must not share one",
                        slot_tensor.label, t, slots[t], owner->second);
      }
      if (is_new && slots[t] != start) unread.push_back({slots[t] * block_size, block_size});
    }
  }
  // Poison shows a store that never came and a read of the wrong block, and is cheap to make.
  state.data = with_poison(state.data, std::move(unread));
}

}  // namespace opgate::recurrent_gated_delta_rule
