// Runs a kernel on the host, with a fiber for each thread of a block.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "aclnn_api/runtime/cuda_sim/device_code.h"

namespace opgate::sim {

// What a block gets without asking for more.
inline constexpr std::size_t kMostSharedBytes = std::size_t{48} << 10;

struct Grid {
  dim3 blocks, threads;
  std::size_t shared_bytes;
  bool reversed;  // the order of blocks, warps and lanes
  std::function<void()> thread_body;
};

// Returns the first rule that the kernel broke, or nothing. One grid runs at a time.
std::string run(const Grid& grid);

}  // namespace opgate::sim
