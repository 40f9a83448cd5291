// Layouts that expose faults, for a tensor of any rank.
#pragma once

#include <algorithm>
#include <numeric>

#include "engine/cases/draft.h"

namespace opgate::spacings {

using MakeSpacing = Spacing (*)(std::size_t rank);

inline Spacing dense(std::size_t /*rank*/) { return {}; }

inline Spacing offset(std::size_t /*rank*/) { return {.offset = 3}; }

// Rows stay whole, as in a slice of a wider tensor.
inline Spacing padded(std::size_t rank) {
  Spacing spacing{.gaps = Dims(rank, 5)};
  if (rank > 0) spacing.gaps.back() = 0;
  return spacing;
}

// As a pool that shares its storage with others is.
inline Spacing padded_outside(std::size_t rank) {
  Spacing spacing{.gaps = Dims(rank), .offset = 64};
  std::fill_n(spacing.gaps.begin(), std::min<std::size_t>(rank, 2), 64);
  return spacing;
}

// The same, with pitches that are a multiple of no vector size.
inline Spacing padded_oddly(std::size_t rank) {
  Spacing spacing{.gaps = Dims(rank)};
  std::fill_n(spacing.gaps.begin(), std::min<std::size_t>(rank, 2), 3);
  return spacing;
}

inline Spacing strided(std::size_t rank) { return {.gaps = Dims(rank, 1), .offset = 1}; }

inline Spacing transposed(std::size_t rank) {
  Spacing spacing{.order = Dims(rank)};
  std::iota(spacing.order.rbegin(), spacing.order.rend(), 0);
  return spacing;
}

inline Spacing broadcast(std::size_t rank) {
  Spacing spacing{.gaps = Dims(rank)};
  if (rank > 0) spacing.gaps.front() = Spacing::kBroadcast;
  return spacing;
}

inline void set_spacing(Draft& draft, const Parameter& parameter, MakeSpacing make) {
  if (parameter.keeps_layout || (make == broadcast && parameter.keeps_values)) return;
  std::vector<DraftTensor>& members = draft.tensors.at(parameter.name);
  for (std::size_t i = 0; i < members.size(); ++i)
    members[i].spacing = make(draft.shape_of(parameter, i).size());
}

}  // namespace opgate::spacings
