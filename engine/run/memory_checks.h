// What a call must leave alone: guard bands, the gaps of strided tensors, and its inputs.
#pragma once

#include <span>
#include <vector>

#include "engine/run/path.h"

namespace opgate {

// With `outputs_too`, the call must not have written anything at all.
std::vector<Finding> check_memory(Path& path, const Call& call, bool outputs_too, int threads);

Digests digest_outputs(Path& path, const Call& call, int threads);

// The bytes of a guard band that differ from what it was filled with.
struct Damage {
  int64_t first = 0;  // distances from the buffer, where its neighbour is 0
  int64_t last = -1;

  static Damage between(std::span<const std::byte> found, std::span<const std::byte> filler,
                        bool before_buffer);
  // Some bytes of a written element may happen to equal the filler's.
  Damage in_elements_of(int64_t bytes) const { return {first & -bytes, last | (bytes - 1)}; }
  // Adds a finding such as "2 bytes past the end were written", if there is damage.
  void report(const std::string& buffer, bool before_buffer, std::vector<Finding>& findings) const;
};

}  // namespace opgate
