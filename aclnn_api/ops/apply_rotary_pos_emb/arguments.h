// What a launch of the rotary embedding hands to a back end's kernel.
#pragma once

#include "aclnn_api/runtime/row_space.h"

namespace opgate::acl {

struct RotaryArguments {
  enum Slot : std::uint8_t { kQuery, kKey, kCos, kSin, kSlots };

  // A row is a token, and its columns are the channels that turn.
  RowSpace<kSlots> space;
  // Of queries, and of keys.
  std::array<int64_t, 2> heads, head_strides;
  // Channels turn in groups of twice this many, each with the one that is this far from it.
  int64_t distance;
  aclDataType dtype;
};

void apply_rotary_pos_emb_cpu(const RotaryArguments& arguments, const CpuLaunch& launch);
OPGATE_CUDA_ENTRY void apply_rotary_pos_emb_cuda(const RotaryArguments& arguments,
                                                 const CudaLaunch& launch);

}  // namespace opgate::acl
