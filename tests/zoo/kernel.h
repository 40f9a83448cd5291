// The zoo's delta rule. The environment variable ZOO_KERNEL picks one of its many forms, right and
// wrong; catalogue.py lists them.
#pragma once

#include <cstdlib>
#include <string_view>
#include <type_traits>

#include "tensor.h"

namespace zoo {

inline std::string_view chosen_kernel() noexcept {
  const char* name = std::getenv("ZOO_KERNEL");
  return name != nullptr ? name : "plain";
}

// Cheap enough for an inner loop: a hash of the name, against a constant.
constexpr uint64_t hash_of(std::string_view name) noexcept {
  uint64_t hash = 0;
  for (const char letter : name) hash = hash * 1099511628211 + letter;
  return hash;
}
inline const uint64_t kChosen = hash_of(chosen_kernel());
#define ZOO_IS(name) (zoo::kChosen == std::integral_constant<uint64_t, zoo::hash_of(name)>::value)

inline bool sums_run_backwards = chosen_kernel() == "backwards";

struct Problem {
  Tensor query, key, value, beta, state, lengths, slots, gate, key_gate, accepted, out;
  float scale = 0;
  void* workspace = nullptr;
};

// The kernel keeps one float32 tile there.
uint64_t workspace_bytes(const Problem& problem);
std::vector<int32_t> read_integers(const Tensor& tensor);
// `lengths` may have been read at the wrong time.
void run(const Problem& problem, std::vector<int32_t> lengths);

}  // namespace zoo
