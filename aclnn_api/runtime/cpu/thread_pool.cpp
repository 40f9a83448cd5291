#include "aclnn_api/runtime/cpu/thread_pool.h"

#include <hwy/cache_control.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>

namespace opgate::acl {
namespace {

// Waking a sleeping thread costs as much as a small kernel, so waiters spin for this long first.
constexpr std::chrono::microseconds kSpinTime{1000};

// Returns the first value that satisfies `done`.
template <class Done>
uint32_t await(const std::atomic<uint32_t>& word, Done done) {
  // The clock is slower than a handover, so it is not read at every look.
  constexpr int kLooks = 64;
  std::optional<std::chrono::steady_clock::time_point> deadline;
  for (;;) {
    uint32_t value = 0;
    for (int look = 0; look < kLooks; ++look, hwy::Pause()) {
      if (value = word.load(); done(value)) return value;
    }
    const auto now = std::chrono::steady_clock::now();
    if (!deadline) deadline = now + kSpinTime;
    if (now >= *deadline) word.wait(value);
  }
}

// A caller's rounding mode or flush-to-zero setting must not change a kernel's bits.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() : saved_(current()) { set(kDefault); }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() { set(saved_); }

 private:
#ifdef __x86_64__
  // <cfenv> would save the x87 unit too, which takes longer than a tiny kernel.
  using State = unsigned;
  static constexpr State kDefault = 0x1F80;
  static State current() { return __builtin_ia32_stmxcsr(); }
  static void set(State state) {
    constexpr State kStatusFlags = 0x3F;
    if (((current() ^ state) & ~kStatusFlags) != 0) __builtin_ia32_ldmxcsr(state);
  }
#else
  using State = std::optional<std::fenv_t>;
  static constexpr State kDefault{};
  static State current() {
    std::fenv_t state;
    std::fegetenv(&state);
    return state;
  }
  static void set(const State& state) { std::fesetenv(state ? &*state : FE_DFL_ENV); }
#endif

  State saved_;
};

// The caller offers seats, works, and withdraws the seats that nobody took. It never waits for a
// thread that has not started, so a busy machine or a forked child only costs speed.
class ThreadPool {
 public:
  // False when another launch holds the pool.
  bool try_run(int helpers, ThreadBody body, void* context) {
    const std::unique_lock lock(owner_, std::try_to_lock);
    if (!lock.owns_lock()) return false;
    grow(helpers);
    body_ = body;
    context_ = context;
    // Weaker stores do not wait, so all five cost one transfer of the line that helpers watch.
    finished_.store(0, std::memory_order_relaxed);
    seats_.store(helpers, std::memory_order_release);
    ++round_;
    round_.notify_all();
    body(context, 0);
    const auto seated = static_cast<uint32_t>(helpers - seats_.exchange(0));
    await(finished_, [&](uint32_t finished) { return finished == seated; });
    return true;
  }

 private:
  void grow(int helpers) {
    try {
      for (; size_ < helpers; ++size_)
        std::thread([this, thread = size_ + 1, round = round_.load()] {
          serve(thread, round);
        }).detach();
    } catch (const std::system_error&) {
      return;  // the threads that exist do the work
    }
  }

  bool take_seat() {
    int seats = seats_.load();
    while (seats > 0) {
      if (seats_.compare_exchange_weak(seats, seats - 1)) return true;
    }
    return false;
  }

  [[noreturn]] void serve(int thread, uint32_t seen) {
    for (;;) {
      seen = await(round_, [&](uint32_t round) { return round != seen; });
      if (!take_seat()) continue;
      body_(context_, thread);
      ++finished_;
      finished_.notify_one();
    }
  }

  std::mutex owner_;
  int size_ = 0;
  alignas(64) ThreadBody body_ = nullptr;
  void* context_ = nullptr;
  std::atomic<uint32_t> round_{0};
  std::atomic<int> seats_{0};
  std::atomic<uint32_t> finished_{0};
};

int count_threads() {
  const char* text = std::getenv("OPGATE_NUM_THREADS");
  long count = text != nullptr ? std::strtol(text, nullptr, 10) : 0;
  cpu_set_t cores;
  if (count < 1 && sched_getaffinity(0, sizeof cores, &cores) == 0) count = CPU_COUNT(&cores);
  return static_cast<int>(std::clamp<long>(count, 1, kMaxThreads));
}

}  // namespace

int default_thread_count() {
  static const int count = count_threads();
  return count;
}

void run_on_threads(int threads, ThreadBody body, void* context) {
  static auto* const pool = new ThreadPool;
  const DefaultFloatEnvironment environment;  // new pool threads inherit it
  if (threads < 2 || !pool->try_run(threads - 1, body, context)) body(context, 0);
}

}  // namespace opgate::acl
