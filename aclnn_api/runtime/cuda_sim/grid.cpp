// A warp runs up to its next barrier before another starts, and a lane up to its next shuffle. That
// is the largest lead that CUDA allows, so a missing barrier shows as a read of poison or old data.
#include "aclnn_api/runtime/cuda_sim/grid.h"

#include <algorithm>
#include <array>
#include <deque>
#include <mutex>
#include <span>

#include "aclnn_api/runtime/cuda_sim/fiber.h"
#include "aclnn_api/runtime/refusal.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;
constexpr std::size_t kSharedGuardBytes = 1024;
// NOLINTNEXTLINE(modernize-avoid-c-arrays,misc-use-internal-linkage): as kernels declare it
uint4 opgate_shared_memory[(opgate::sim::kMostSharedBytes + kSharedGuardBytes) / sizeof(uint4)];

namespace opgate::sim {
namespace {

using acl::concat;

constexpr unsigned kLanes = 32;
constexpr unsigned char kPoison = 0xFF;  // NaN as any float, and -1 as an integer

// Thrown inside a thread, to leave the kernel.
struct Abandoned {};

enum class State : std::uint8_t { ready, at_exchange, at_barrier, done };

struct Thread {
  Fiber* fiber;
  dim3 index;
  State state;
  unsigned line;  // of the barrier
  Exchange kind;
  unsigned mask, source;
  uint32_t value, result;
};

dim3 place_in(dim3 size, uint64_t index) {
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

std::string text_of(dim3 place) { return concat("(", place.x, ", ", place.y, ", ", place.z, ")"); }

class Machine {
 public:
  std::string run(const Grid& grid) {
    const std::scoped_lock lock(mutex_);
    grid_ = &grid;
    fault_.clear();
    gridDim = grid.blocks;
    blockDim = grid.threads;
    threads_.resize(std::size_t{blockDim.x} * blockDim.y * blockDim.z);
    for (unsigned i = 0; i < threads_.size(); ++i) {
      if (i == fibers_.size()) fibers_.emplace_back(i, [this] { serve(); });
      threads_[i] = {.fiber = &fibers_[i], .index = place_in(blockDim, i)};
    }
    const uint64_t blocks = uint64_t{gridDim.x} * gridDim.y * gridDim.z;
    for (uint64_t i = 0; i < blocks && fault_.empty(); ++i) {
      blockIdx = place_in(gridDim, in_order(i, blocks));
      run_block();
    }
    return fault_;
  }

  // The rest are called by the running thread.
  Thread& running() const { return *running_; }
  unsigned lane() const { return (running_ - threads_.data()) % kLanes; }

  void wait(State state) {
    running_->state = state;
    running_->fiber->pause();
    if (!fault_.empty()) throw Abandoned();
  }

  [[noreturn]] void fail(const std::string& rule) {
    blame(*running_, rule);
    throw Abandoned();
  }

 private:
  uint64_t in_order(uint64_t step, uint64_t count) const {
    return grid_->reversed ? count - 1 - step : step;
  }

  void blame(const Thread& thread, const std::string& rule) {
    if (fault_.empty())
      fault_ = concat("thread ", text_of(thread.index), " of block ", text_of(blockIdx), " ", rule);
  }

  [[noreturn]] void serve() {
    for (;;) {
      try {
        if (fault_.empty()) grid_->thread_body();
      } catch (const Abandoned&) {  // NOLINT(bugprone-empty-catch): fault_ says why
      }
      running_->state = State::done;
      running_->fiber->pause();
    }
  }

  void resume(Thread& thread) {
    running_ = &thread;
    threadIdx = thread.index;
    thread.fiber->resume();
  }

  void run_block() {
    const std::span shared(reinterpret_cast<unsigned char*>(opgate_shared_memory),
                           grid_->shared_bytes + kSharedGuardBytes);
    std::ranges::fill(shared, kPoison);
    const std::size_t warps = (threads_.size() + kLanes - 1) / kLanes;
    do {
      for (Thread& thread : threads_) thread.state = State::ready;
      for (std::size_t i = 0; i < warps; ++i) {
        const auto rest = std::span(threads_).subspan(in_order(i, warps) * kLanes);
        run_warp(rest.first(std::min<std::size_t>(rest.size(), kLanes)));
      }
    } while (all_meet_at_a_barrier());
    if (!std::ranges::equal(shared.last(kSharedGuardBytes), kGuard))
      blame(threads_.front(), "or another wrote past the end of shared memory");
    for (Thread& thread : threads_) {
      if (thread.state != State::done) resume(thread);  // after a fault
    }
  }

  void run_warp(std::span<Thread> warp) {
    do {
      for (std::size_t i = 0; i < warp.size() && fault_.empty(); ++i) {
        if (Thread& thread = warp[in_order(i, warp.size())]; thread.state == State::ready)
          resume(thread);
      }
    } while (fault_.empty() && release_exchanges(warp));
    if (const auto stuck = std::ranges::find(warp, State::at_exchange, &Thread::state);
        stuck != warp.end())
      blame(*stuck,
            concat("waits at a shuffle that lane ", std::countr_zero(absent_from(warp, *stuck)),
                   " of its mask does not reach"));
  }

  // The lanes that a thread names, and that are not at the same exchange.
  static unsigned absent_from(std::span<const Thread> warp, const Thread& thread) {
    unsigned absent = thread.mask;
    for (unsigned lane = 0; lane < warp.size(); ++lane) {
      const Thread& other = warp[lane];
      if (other.state == State::at_exchange && other.mask == thread.mask &&
          other.kind == thread.kind)
        absent &= ~(1U << lane);
    }
    return absent;
  }

  static bool release_exchanges(std::span<Thread> warp) {
    bool released = false;
    for (const Thread& first : warp) {
      if (first.state != State::at_exchange || absent_from(warp, first) != 0) continue;
      uint32_t sum = 0;
      for (unsigned left = first.mask; left != 0; left &= left - 1)
        sum += warp[std::countr_zero(left)].value;
      for (unsigned left = first.mask; left != 0; left &= left - 1) {
        Thread& thread = warp[std::countr_zero(left)];
        thread.result = thread.kind == Exchange::add ? sum : warp[thread.source].value;
        thread.state = State::ready;
      }
      released = true;
    }
    return released;
  }

  bool all_meet_at_a_barrier() {
    const auto first = std::ranges::find(threads_, State::at_barrier, &Thread::state);
    if (first == threads_.end()) return false;
    const auto other = std::ranges::find_if(threads_, [&](const Thread& thread) {
      return thread.state != State::at_barrier || thread.line != first->line;
    });
    if (other != threads_.end())
      blame(*first, concat("waits at the barrier of line ", first->line, ", which thread ",
                           text_of(other->index), " does not reach"));
    return fault_.empty();
  }

  static constexpr auto kGuard = [] {
    std::array<unsigned char, kSharedGuardBytes> guard{};
    guard.fill(kPoison);
    return guard;
  }();

  std::mutex mutex_;
  std::deque<Fiber> fibers_;
  std::vector<Thread> threads_;
  const Grid* grid_ = nullptr;
  Thread* running_ = nullptr;
  std::string fault_;
};

Machine& machine() {
  static auto* const instance = new Machine;
  return *instance;
}

}  // namespace

std::string run(const Grid& grid) { return machine().run(grid); }

void copy_vector(void* to, const void* from) {
  for (const void* place : {from, static_cast<const void*>(to)}) {
    if (const auto excess = reinterpret_cast<std::uintptr_t>(place) % sizeof(uint4); excess != 0)
      machine().fail(concat("makes a misaligned 16-byte ", place == from ? "load" : "store", ", ",
                            excess, " bytes past a boundary"));
  }
  std::memmove(to, from, sizeof(uint4));
}

void barrier(unsigned line) {
  machine().running().line = line;
  machine().wait(State::at_barrier);
}

uint32_t exchange(Exchange kind, unsigned mask, uint32_t value, int lane_mask, int width) {
  Machine& self = machine();
  const unsigned lane = self.lane();
  const auto group = static_cast<unsigned>(width);
  if (!std::has_single_bit(group) || group > kLanes)
    self.fail(concat("shuffles with width ", width, "; it must be a power of 2 up to 32"));
  // A lane reaches earlier groups of `width` lanes. From a later one it gets its own value.
  unsigned source = lane ^ (static_cast<unsigned>(lane_mask) % kLanes);
  if (source > (lane | (group - 1))) source = lane;
  if ((mask >> lane & mask >> source & 1U) == 0)
    self.fail(
        concat("shuffles from lane ", source, " to lane ", lane, "; its mask must name both"));
  Thread& thread = self.running();
  thread.kind = kind;
  thread.mask = mask;
  thread.source = source;
  thread.value = value;
  self.wait(State::at_exchange);
  return thread.result;
}

}  // namespace opgate::sim
