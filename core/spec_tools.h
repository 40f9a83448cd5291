// What the specs of built-in operators share.
#pragma once

#include <algorithm>

#include "core/errors.h"
#include "core/spec.h"

namespace opgate {

inline constexpr int kMostRank = 8;

// `count` axes that end in `stem`: ..., "M3", "M2", "M".
std::vector<std::string> numbered_axes(const std::string& stem, std::size_t count);
// The limits of kMostRank of those. Only the last can be a width.
std::vector<Axis> numbered_limits(const Axis& last);

template <class Item>
std::vector<Item> joined(std::vector<Item> first, const std::vector<Item>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Sizes for those axes: `last` from the end, and 1 for the rest.
AxisSizes numbered_sizes(const std::string& stem, const Dims& last);

// The two signatures of a built-in operator.
Signature c_signature(const std::string& function, std::vector<Signature::Entry> entries);
Signature torch_signature(const std::string& name, std::vector<Signature::Entry> entries,
                          std::vector<Signature::StandIn> stands_in_for = {});

// The names that torch_npu has for an operator.
std::vector<Signature::StandIn> in_torch_npu(const std::string& name);

template <class... Args>
InvalidCase bad_tensor(fmt::format_string<Args...> format, Args&&... args) {
  return {"TENSOR_PARAM_INVALID", format, std::forward<Args>(args)...};
}

template <class... Args>
InvalidCase bad_attribute(fmt::format_string<Args...> format, Args&&... args) {
  return {"PARAM_TYPE_MISMATCH", format, std::forward<Args>(args)...};
}

template <class... Args>
InvalidCase bad_index(fmt::format_string<Args...> format, Args&&... args) {
  return {"INPUT_GEN_FAILURE", format, std::forward<Args>(args)...};
}

// These throw InvalidCase, and give the rank and the choice. A null string is the first choice.
std::size_t require_rank(const Tensor& tensor, std::size_t low, std::size_t high = kMostRank);
std::string require_choice(const Call& call, const char* name,
                           const std::vector<std::string>& choices);

// The tensor if the call has it and the case gave it no data; else null.
Tensor* unfilled(Call& call, const char* name);
void set_integers(Tensor& tensor, const Dims& values);

// Lengths that add up to `tokens`, the longest first.
Dims even_lengths(int64_t tokens, int64_t sequences);
// Shares the tokens of random pairs of those out anew.
void scramble_lengths(Dims& lengths, int64_t longest, Random& random);
// `count` distinct numbers below `limit`.
Dims pick_slots(int64_t count, int64_t limit, IndexFill fill, Random& random);

bool is_contiguous(const Tensor& tensor);
// For contracts that take only contiguous tensors, or no empty ones.
Extension any_strides();
Extension empty_tensors();
// No legal call uses it.
Extension checked_indices();
Extension checked_attributes();

// `form`, with the change on top and under its name.
Variant changed(Variant form, const Variant& change);

}  // namespace opgate
