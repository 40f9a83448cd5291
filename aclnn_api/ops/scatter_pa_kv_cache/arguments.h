// What a launch of the paged cache's scatter hands to a back end's kernel.
#pragma once

#include "aclnn_api/runtime/refusal.h"
#include "aclnn_api/runtime/row_space.h"

namespace opgate::acl {

struct ScatterArguments {
  // Keys, or values. A token's channels are dense, and lie in the cache in groups.
  struct Side {
    const void* source;
    void* cache;
    int64_t channels, group;
    int64_t token_stride;
    int64_t block_stride, position_stride, group_stride, channel_stride;  // of the cache
  };

  OPGATE_HOST_DEVICE int64_t slot_of(int64_t token) const {
    return has_wide_slots ? *slots.at<int64_t>(token) : *slots.at<int32_t>(token);
  }

  // Of the slot's first channel, in elements.
  OPGATE_HOST_DEVICE int64_t place_of(const Side& side, int64_t slot) const {
    const int64_t block = quotient(slot, block_size);
    return block * side.block_stride + (slot - block * block_size) * side.position_stride;
  }

  OPGATE_HOST_DEVICE IndexFault first_fault() const {
    for (int64_t token = 0; token < tokens; ++token) {
      if (slot_of(token) >= slot_count) return {1, token, slot_of(token), slot_count - 1};
    }
    return {};
  }

  static std::string describe(const IndexFault& fault) {
    return concat("aclnnScatterPaKvCache: slotMapping[", fault.place, "] is ", fault.value,
                  "; it must be a slot of the cache, up to ", fault.limit);
  }

  std::array<Side, 2> sides;
  Strided<1> slots;
  bool has_wide_slots;
  int element_bytes;
  int64_t tokens, block_size, slot_count;
};

void scatter_pa_kv_cache_cpu(const ScatterArguments& arguments, const CpuLaunch& launch);
OPGATE_CUDA_ENTRY void scatter_pa_kv_cache_cuda(const ScatterArguments& arguments,
                                                const CudaLaunch& launch);

}  // namespace opgate::acl
