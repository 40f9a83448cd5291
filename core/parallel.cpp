#include "core/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace opgate {

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void parallel_for(int64_t count, int threads, const std::function<void(int, int64_t)>& body) {
  // Neighbouring items share pages and cache lines, so a thread takes a stretch of them.
  const int64_t stretch = std::max<int64_t>(1, count / (int64_t{64} * threads));
  std::atomic<int64_t> unclaimed{0};
  std::mutex mutex;
  std::exception_ptr failure;
  const auto work = [&](int thread) {
    try {
      for (int64_t first = 0; (first = unclaimed.fetch_add(stretch)) < count;) {
        for (int64_t item = first; item < std::min(first + stretch, count); ++item)
          body(thread, item);
      }
    } catch (...) {
      unclaimed = count;
      const std::scoped_lock lock(mutex);
      if (!failure) failure = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (int thread = 1; thread < std::min<int64_t>(threads, count); ++thread)
      helpers.emplace_back(work, thread);
    work(0);
  }
  if (failure) std::rethrow_exception(failure);
}

int threads_for(int64_t bytes, int threads) {
  constexpr int64_t kBytesPerThread = int64_t{128} << 10;
  return static_cast<int>(std::clamp<int64_t>(bytes / kBytesPerThread, 1, threads));
}

}  // namespace opgate
