#include "assets/causal_conv1d_update/sequences.h"

#include <numeric>
#include <set>

#include "core/spec_tools.h"

namespace opgate::causal_conv1d_update {
namespace {

int64_t taps_of(const Call& call) { return call.tensor("weight")->layout.shape[0]; }
int64_t null_row_of(const Call& call) {
  return std::get<int64_t>(call.argument("null_block_id").value);
}

Dims lengths_of(const Call& call) {
  const int64_t tokens = call.tensor("x")->layout.shape[0];
  const Tensor* tensor = call.tensor("query_start_loc");
  if (tensor == nullptr) return even_lengths(tokens, tokens);
  Dims starts = integers_of(*tensor);
  if (starts.front() != 0 || starts.back() != tokens || !std::ranges::is_sorted(starts))
    throw bad_index("{} goes from {} to {}; it must rise from 0 to T, which is {}", tensor->label,
                    starts.front(), starts.back(), tokens);
  std::adjacent_difference(starts.begin(), starts.end(), starts.begin());
  return {starts.begin() + 1, starts.end()};
}

}  // namespace

int64_t room_in(const Call& call) {
  return call.tensor("state")->layout.shape[1] - taps_of(call) + 2;
}

std::vector<Sequence> sequences_of(const Call& call) {
  const Tensor* row_tensor = call.tensor("cache_indices");
  const Tensor* accepted_tensor = call.tensor("num_accepted_tokens");
  const Dims rows = row_tensor != nullptr ? integers_of(*row_tensor) : Dims();
  const Dims accepted = accepted_tensor != nullptr ? integers_of(*accepted_tensor) : Dims();
  const int64_t room = room_in(call);
  const int64_t null_row = null_row_of(call);
  const int64_t pool_rows = call.tensor("state")->layout.shape[0];
  std::vector<Sequence> sequences;
  std::set<int64_t> taken;
  for (const int64_t length : lengths_of(call)) {
    const int64_t b = std::ssize(sequences);
    const Sequence each{length, rows.empty() ? b : rows[b], accepted.empty() ? 0 : accepted[b],
                        !rows.empty() && rows[b] == null_row};
    sequences.push_back(each);
    if (each.is_skipped || length == 0) continue;
    if (length > room)
      throw bad_index("sequence {} has {} tokens; SL - K + 2 leaves room for {}", b, length, room);
    if (accepted_tensor != nullptr && (each.accepted < 0 || each.accepted > room))
      throw bad_index("{}[{}] is {}; it must be from 0 to {}", accepted_tensor->label, b,
                      each.accepted, room);
    if (row_tensor != nullptr &&
        (each.row < 0 || each.row >= pool_rows || !taken.insert(each.row).second))
      throw bad_index(
          "{}[{}] is {}; it must be the null block, or a row below {} that no other sequence has",
          row_tensor->label, b, each.row, pool_rows);
  }
  return sequences;
}

void fill_indices(Call& call, IndexFill fill, Random& random) {
  const bool scrambles = fill == IndexFill::scrambled;
  if (Tensor* starts = unfilled(call, "query_start_loc")) {
    Dims lengths = even_lengths(call.tensor("x")->layout.shape[0], starts->layout.elements() - 1);
    if (scrambles) scramble_lengths(lengths, std::max(lengths.front(), room_in(call)), random);
    lengths.insert(lengths.begin(), 0);
    std::partial_sum(lengths.begin(), lengths.end(), lengths.begin());
    set_integers(*starts, lengths);
  }
  if (Tensor* tensor = unfilled(call, "cache_indices")) {
    // No sequence is skipped, unless the pool has no row to spare.
    const int64_t count = tensor->layout.elements();
    const int64_t pool_rows = call.tensor("state")->layout.shape[0];
    const int64_t null_row = null_row_of(call);
    const bool avoids = null_row >= 0 && null_row < pool_rows && count < pool_rows;
    Dims rows = pick_slots(count, pool_rows - (avoids ? 1 : 0), fill, random);
    for (int64_t& row : rows) row += avoids && row >= null_row ? 1 : 0;
    set_integers(*tensor, rows);
  }
  if (Tensor* tensor = unfilled(call, "num_accepted_tokens")) {
    const int64_t most = room_in(call) - 1;
    Dims counts(tensor->layout.elements());
    for (int64_t b = 0; int64_t& count : counts)
      count = scrambles ? random.between(0, most) : std::min(++b, most);
    set_integers(*tensor, counts);
  }
}

// What a call overwrites without reading holds poison.
void finish_inputs(Call& call) {
  Tensor& state = *call.tensor("state");
  const int64_t channels = state.layout.shape[2];
  const int64_t history = taps_of(call) - 1;
  std::vector<Interval> unread;
  for (const Sequence& each : sequences_of(call)) {
    const int64_t offset = std::max<int64_t>(each.accepted - 1, 0);
    for (int64_t i = 0; !each.is_skipped && each.length > 0 && i < history - 1 + each.length; ++i) {
      if (i < offset || i >= offset + history)
        unread.push_back({(each.row * state.layout.shape[1] + i) * channels, channels});
    }
  }
  state.data = with_poison(state.data, std::move(unread));
}

int64_t state_bytes(const Call& call) {
  const Tensor& state = *call.tensor("state");
  int64_t rows = 0;
  for (const Sequence& each : sequences_of(call)) {
    if (!each.is_skipped && each.length > 0) rows += 2 * taps_of(call) - 3 + each.length;
  }
  return rows * state.layout.shape[2] * element_bytes(state.dtype);
}

}  // namespace opgate::causal_conv1d_update
