// What libopgate_allocator.so exports. It gives poison and guard bands to all that PyTorch
// allocates on the CPU between start() and stop().
#pragma once

#include <cstddef>
#include <cstdint>

namespace opgate {

struct AllocatorHooks {
  // A guard band that no longer holds its filler. `found` lasts only for the call.
  struct Breach {
    const void* buffer;
    int64_t buffer_bytes;
    bool before_buffer;
    const std::byte* found;
    const std::byte* filler;
    std::size_t guard_bytes;
  };

  // The eight bytes of `poison` repeat.
  void (*start)(uint64_t poison);
  // Reports the breaches of buffers that were freed since start(), and of those that still live.
  void (*stop)(void (*report)(void* context, const Breach& breach), void* context);
};

inline constexpr const char* kAllocatorModule = "libopgate_allocator.so";
inline constexpr const char* kAllocatorEntry = "opgate_allocator_hooks";

}  // namespace opgate
