// The threads that CPU kernels share.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

namespace opgate::acl {

inline constexpr unsigned kMaxThreads = 1024;

// OPGATE_NUM_THREADS, else the number of cores that this process may use.
int default_thread_count();

// Calls body(context, thread) on the calling thread, which is thread 0, and on up to threads - 1
// others, under the default floating-point environment. Returns when all have returned. Fewer may
// take part, so the body claims its work from WorkShares. Allocates only while the pool grows.
using ThreadBody = void (*)(void* context, int thread);
void run_on_threads(int threads, ThreadBody body, void* context);

template <class Body>
void run_on_threads(int threads, Body& body) {
  run_on_threads(
      threads, [](void* context, int thread) { (*static_cast<Body*>(context))(thread); }, &body);
}

// Hands out the indices below a count. A thread starts on a part of its own, the same from launch
// to launch, so that it finds its data in its own caches. Then it helps with the other parts.
class WorkShares {
 public:
  WorkShares(int64_t count, int threads, int64_t smallest_claim)
      : part_count_(std::min(threads, kMaxParts)), smallest_claim_(smallest_claim) {
    for (int i = 0; i < part_count_; ++i) {
      parts_[i].next.store(count * i / part_count_, std::memory_order_relaxed);
      parts_[i].end = count * (i + 1) / part_count_;
    }
  }

  // Calls work(index) for each index that this thread claims.
  template <class Work>
  __attribute__((always_inline)) void claim_all(int thread, const Work& work) {
    for (int visited = 0; visited < part_count_; ++visited) {
      Part& part = parts_[(thread + visited) % part_count_];
      // Claims start large, so that they are rare, and shrink, so that all finish together.
      for (int64_t left = 0; (left = part.end - part.next.load(std::memory_order_relaxed)) > 0;) {
        const int64_t size = std::max(smallest_claim_, left / 4);
        const int64_t begin = part.next.fetch_add(size, std::memory_order_relaxed);
        for (int64_t index = begin; index < std::min(begin + size, part.end); ++index) work(index);
      }
    }
  }

 private:
  static constexpr int kMaxParts = 64;

  struct alignas(64) Part {
    std::atomic<int64_t> next;
    int64_t end;
  };

  int part_count_;
  int64_t smallest_claim_;
  std::array<Part, kMaxParts> parts_;
};

}  // namespace opgate::acl
