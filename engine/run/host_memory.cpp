#include "engine/run/host_memory.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>
#include <span>
#include <thread>

#include "core/parallel.h"
#include "core/stopwatch.h"
#include "engine/run/arena.h"
#include "engine/run/path.h"

namespace opgate {
namespace {

constexpr int64_t kLineBytes = 64;
// Less is not worth a thread.
constexpr int64_t kShareBytes = int64_t{32} << 10;

std::shared_ptr<std::byte> touched_block(int64_t bytes) {
  const Arena::Memory memory = Arena::host_memory();
  const std::shared_ptr<std::byte> block(static_cast<std::byte*>(memory.allocate(bytes)),
                                         memory.release);
  if (!block) throw OutOfMemory("there is no memory to measure the ceiling in");
  std::memset(block.get(), 1, bytes);
  return block;
}

#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
void update_lines(std::byte* data, int64_t bytes) {
  using Line = uint64_t __attribute__((vector_size(kLineBytes)));
  for (Line& line : std::span(reinterpret_cast<Line*>(data), bytes / kLineBytes)) line += 1;
}

// Threads that meet by spinning, so that starting them costs next to nothing.
class Team {
 public:
  Team(int threads, std::function<void(int)> work) : work_(std::move(work)) {
    for (int thread = 1; thread < threads; ++thread)
      helpers_.emplace_back([this, thread](const std::stop_token& stop) { serve(thread, stop); });
  }

  double microseconds() {
    const Stopwatch watch;
    const int64_t goal = ++round_ * std::ssize(helpers_);
    work_(0);
    while (done_ != goal) std::this_thread::yield();
    return watch.seconds() * 1e6;
  }

 private:
  void serve(int thread, const std::stop_token& stop) {
    for (int64_t seen = 0; !stop.stop_requested();) {
      if (round_ == seen) {
        std::this_thread::yield();
        continue;
      }
      ++seen;
      work_(thread);
      ++done_;
    }
  }

  std::function<void(int)> work_;
  std::atomic<int64_t> round_{0}, done_{0};
  std::vector<std::jthread> helpers_;
};

}  // namespace

HostMover::HostMover(int64_t bytes, int threads, bool is_in_place)
    : threads_(static_cast<int>(std::clamp<int64_t>(bytes / kShareBytes, 1, threads))),
      share_((bytes / 2 / threads_ / kLineBytes + 1) * kLineBytes),
      is_in_place_(is_in_place),
      block_(touched_block(2 * share_ * threads_)) {}

void HostMover::stand_by(int way,
                         const std::function<void(const std::function<double()>&)>& use) const {
  int64_t turn = 0;
  Team team(threads_, [&](int thread) {
    std::byte* const own = block_.get() + 2 * share_ * thread;
    if (way == 0) {
      std::memcpy(own + share_, own, share_);
    } else {
      update_lines(own + turn * share_, share_);
    }
  });
  use([&] {
    if (!is_in_place_) turn = 1 - turn;
    return team.microseconds();
  });
}

void evict_host_caches(int threads) {
  static const int64_t bytes =
      std::clamp<int64_t>(4 * sysconf(_SC_LEVEL3_CACHE_SIZE), int64_t{128} << 20, int64_t{2} << 30);
  static const auto block = touched_block(bytes);
  const int64_t share = bytes / threads;
  parallel_for(threads, threads, [&](int /*thread*/, int64_t part) {
    const volatile std::byte* data = block.get() + part * share;
    for (int64_t place = 0; place < share; place += kLineBytes) [[maybe_unused]]
      const std::byte seen = data[place];
  });
}

}  // namespace opgate
