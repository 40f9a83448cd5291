// How fast the host's threads can move bytes, and how its caches are emptied.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace opgate {

// Two ways to read half of some bytes and write the other half: a copy, and an update in place.
class HostMover {
 public:
  static constexpr int kWays = 2;

  // Unless `is_in_place`, the update takes turns on two blocks, so that it needs as much cache as
  // the copy. Throws OutOfMemory.
  HostMover(int64_t bytes, int threads, bool is_in_place);

  // Calls use(step) while the threads stand by. The step moves the bytes and returns microseconds.
  void stand_by(int way, const std::function<void(const std::function<double()>&)>& use) const;

 private:
  int threads_;
  int64_t share_;  // of one thread, in one direction
  bool is_in_place_;
  std::shared_ptr<std::byte> block_;
};

// Reads more than the caches hold.
void evict_host_caches(int threads);

}  // namespace opgate
