// A c10 allocator with poison and guard bands, for tensors that an operator makes itself.
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "paths/host/allocator_hooks.h"

namespace opgate {
namespace {

// A multiple of torch's alignment.
constexpr std::size_t kGuardBytes = 4096;
using Guard = std::array<std::byte, kGuardBytes>;

void fill(std::byte* data, std::size_t bytes, uint64_t pattern) {
  std::size_t at = 0;
  for (; at + sizeof pattern <= bytes; at += sizeof pattern)
    std::memcpy(data + at, &pattern, sizeof pattern);
  std::memcpy(data + at, &pattern, bytes - at);
}

class GuardedAllocator final : public c10::Allocator {
 public:
  // Never destroyed, since a tensor may outlive any static object.
  static GuardedAllocator& instance() {
    static auto* const allocator = new GuardedAllocator;
    return *allocator;
  }

  void start(uint64_t poison) {
    poison_ = poison;
    active_ = true;
  }

  void stop(void (*report)(void*, const AllocatorHooks::Breach&), void* context) {
    const std::scoped_lock lock(mutex_);
    active_ = false;
    for (const auto& [data, buffer] : live_) check(data, buffer);
    for (const Found& each : std::exchange(found_, {}))
      report(context, {each.data, static_cast<int64_t>(each.bytes), each.before, each.guard.data(),
                       each.filler.data(), kGuardBytes});
  }

  c10::DataPtr allocate(std::size_t bytes) override {
    std::byte* data = nullptr;
    if (active_ && bytes > 0) {
      data = static_cast<std::byte*>(c10::alloc_cpu(bytes + 2 * kGuardBytes)) + kGuardBytes;
      fill(data - kGuardBytes, kGuardBytes + bytes, poison_);
      fill(data + bytes, kGuardBytes, poison_);
      const std::scoped_lock lock(mutex_);
      live_[data] = {bytes, poison_};
    } else {
      data = static_cast<std::byte*>(c10::alloc_cpu(bytes));
    }
    return {data, data, release, c10::DeviceType::CPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  struct Buffer {
    std::size_t bytes;
    uint64_t poison;
  };
  struct Found {
    const void* data;
    std::size_t bytes;
    bool before;
    Guard guard, filler;
  };

  GuardedAllocator() { c10::SetCPUAllocator(this, UINT8_MAX); }

  static void release(void* pointer) {
    GuardedAllocator& self = instance();
    auto* data = static_cast<std::byte*>(pointer);
    const std::scoped_lock lock(self.mutex_);
    const auto entry = self.live_.extract(data);
    if (!entry.empty()) self.check(data, entry.mapped());
    c10::free_cpu(entry.empty() ? data : data - kGuardBytes);
  }

  // A damaged guard is mended, so that it is reported once.
  void check(std::byte* data, const Buffer& buffer) {
    Guard filler;
    fill(filler.data(), kGuardBytes, buffer.poison);
    for (std::byte* guard : {data - kGuardBytes, data + buffer.bytes}) {
      if (std::memcmp(guard, filler.data(), kGuardBytes) == 0) continue;
      Found& found = found_.emplace_back(
          Found{.data = data, .bytes = buffer.bytes, .before = guard < data, .filler = filler});
      std::copy_n(guard, kGuardBytes, found.guard.begin());
      std::ranges::copy(filler, guard);
    }
  }

  std::atomic<bool> active_{false};
  std::atomic<uint64_t> poison_{0};
  std::mutex mutex_;
  std::map<std::byte*, Buffer> live_;
  std::vector<Found> found_;
};

}  // namespace

extern "C" __attribute__((visibility("default"))) const AllocatorHooks* opgate_allocator_hooks() {
  static const AllocatorHooks hooks{
      .start = [](uint64_t poison) { GuardedAllocator::instance().start(poison); },
      .stop = [](void (*report)(void*, const AllocatorHooks::Breach&),
                 void* context) { GuardedAllocator::instance().stop(report, context); }};
  return &hooks;
}

}  // namespace opgate
