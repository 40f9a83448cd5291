#include <cstring>

#include "aclnn_api/ops/scatter_pa_kv_cache/arguments.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "aclnn_api/ops/scatter_pa_kv_cache/cpu.cpp"
#include <hwy/foreach_target.h>  // must come before highway.h
#include "aclnn_api/runtime/cpu/pairs-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opgate::acl::HWY_NAMESPACE {
namespace {

HWY_INLINE void copy_bytes(const uint8_t* from, uint8_t* to, int64_t count, bool bypass) {
  constexpr int64_t kLine = 64;
  const hn::ScalableTag<uint8_t> d;
  if (bypass && (reinterpret_cast<std::uintptr_t>(to) | count) % kLine == 0) {
    for (int64_t i = 0; i < count; i += kVectorBytes) hn::Stream(hn::LoadU(d, from + i), d, to + i);
  } else {
    std::memcpy(to, from, count);
  }
}

// Of PA_NZ. Each is half a cache line, in a page of its own.
constexpr int64_t kGroupBytes = 32;

// Stores alone would wait for few lines at a time, so it asks for those of the next token.
HWY_INLINE void scatter_groups(const uint8_t* from, uint8_t* to, const uint8_t* next, int64_t count,
                               int64_t stride) {
  for (int64_t group = 0; group < count; ++group) {
    __builtin_prefetch(next + group * stride, 1, 2);
    std::memcpy(to + group * stride, from + group * kGroupBytes, kGroupBytes);
  }
}

HWY_NOINLINE void scatter_tokens(const ScatterArguments& a, int64_t first, int64_t end,
                                 bool bypass) {
  const int64_t bytes = a.element_bytes;
  for (int64_t token = first; token < end; ++token) {
    const int64_t slot = a.slot_of(token);
    if (slot < 0) continue;  // padding
    for (const ScatterArguments::Side& side : a.sides) {
      const auto* from =
          static_cast<const uint8_t*>(side.source) + token * side.token_stride * bytes;
      auto* to = static_cast<uint8_t*>(side.cache) + a.place_of(side, slot) * bytes;
      const int64_t run = side.channel_stride == 1 ? side.group : 1;
      if (run == side.group && run * bytes == kGroupBytes) {
        const int64_t next = std::max<int64_t>(a.slot_of(std::min(token + 1, a.tokens - 1)), 0);
        scatter_groups(from, to, static_cast<uint8_t*>(side.cache) + a.place_of(side, next) * bytes,
                       side.channels / run, side.group_stride * bytes);
        continue;
      }
      for (int64_t done = 0; done < side.channels;
           done += side.group, to += side.group_stride * bytes) {
        for (int64_t j = 0; j < side.group; j += run)
          copy_bytes(from + (done + j) * bytes, to + j * side.channel_stride * bytes, run * bytes,
                     bypass);
      }
    }
  }
}

void run_scatter_pa_kv_cache(const ScatterArguments& a, const CpuLaunch& launch) {
  if (const IndexFault fault = a.first_fault(); fault.rule != 0)
    refuse(ACL_ERROR_RT_AICORE_EXCEPTION, ScatterArguments::describe(fault));
  const int64_t token_bytes = 2 * (a.sides[0].channels + a.sides[1].channels) * a.element_bytes;
  const bool bypass = outgrows_caches(a.tokens * token_bytes, launch.threads);
  for_each_run(launch, a.tokens, token_bytes,
               [&](int64_t first, int64_t end) { scatter_tokens(a, first, end, bypass); });
}

}  // namespace
}  // namespace opgate::acl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include "aclnn_api/runtime/cpu/dispatch.h"
OPGATE_CPU_ENTRY(scatter_pa_kv_cache_cpu, run_scatter_pa_kv_cache, ScatterArguments)
#endif
