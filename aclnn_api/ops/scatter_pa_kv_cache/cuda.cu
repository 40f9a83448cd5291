// A thread moves one unit of a token: 16 bytes where the layouts allow it, else one element.
#include <cassert>

#include "aclnn_api/ops/scatter_pa_kv_cache/arguments.h"
#include "aclnn_api/runtime/cuda/pieces.h"

namespace opgate::acl {
namespace {

template <class Unit>
__global__ void scatter(const __grid_constant__ ScatterArguments a, const Cutting cutting,
                        const CudaLaunch launch, DescribeFault describe) {
  int64_t token = 0;
  int64_t channel = 0;
  if (!cutting.find_own(token, channel)) return;
  const int64_t slot = a.slot_of(token);
  if (slot >= a.slot_count && channel == 0) {
    record_fault(launch, describe, a.first_fault());
    assert(!launch.asserts && "a slot of a paged cache is out of range");
  }
  if (slot < 0 || slot >= a.slot_count) return;
  const bool is_value = channel >= a.sides[0].channels;
  if (is_value) channel -= a.sides[0].channels;
  const ScatterArguments::Side& side = a.sides[is_value ? 1 : 0];
  const int64_t group = quotient(channel, side.group);
  const int64_t from = token * side.token_stride + channel;
  const int64_t to = a.place_of(side, slot) + group * side.group_stride +
                     (channel - group * side.group) * side.channel_stride;
  *reinterpret_cast<Unit*>(static_cast<char*>(side.cache) + to * a.element_bytes) =
      *reinterpret_cast<const Unit*>(static_cast<const char*>(side.source) +
                                     from * a.element_bytes);
}

}  // namespace

void scatter_pa_kv_cache_cuda(const ScatterArguments& a, const CudaLaunch& launch) {
  const bool in_vectors = std::ranges::all_of(a.sides, [&](const ScatterArguments::Side& side) {
    const int64_t steps = side.group | side.token_stride | side.block_stride |
                          side.position_stride | side.group_stride;
    return side.channel_stride == 1 &&
           are_aligned(side.source, side.cache, steps * a.element_bytes);
  });
  const auto launch_with = [&]<class Unit>(const Unit& /*unit*/) {
    const int count = static_cast<int>(sizeof(Unit)) / a.element_bytes;
    const int64_t channels = a.sides[0].channels + a.sides[1].channels;
    const Cutting cutting{a.tokens, channels, channels / count, count, in_vectors};
    launch_kernel<scatter<Unit>>(launch, cutting.shape(), a, cutting, launch,
                                 &ScatterArguments::describe);
  };
  if (in_vectors) {
    launch_with(uint4());
  } else {
    with_bits_of_size(a.element_bytes, launch_with);
  }
}

}  // namespace opgate::acl
