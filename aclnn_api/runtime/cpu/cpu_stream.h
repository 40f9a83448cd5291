// Streams and events of the CPU back end.
#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstring>
#include <list>
#include <memory>
#include <mutex>

#include <thread>
#include <type_traits>

#include "aclnn_api/runtime/backend.h"
#include "aclnn_api/runtime/refusal.h"

namespace opgate::acl {

// How a kernel is to run.
struct CpuLaunch {
  int64_t highway_target;
  int threads;
};

std::shared_ptr<Event> make_cpu_event();

// Work runs in order, on the stream's own thread or on a thread that is waiting for it.
class CpuStream final : public Stream {
 public:
  // An immediate stream has no thread: work is done before the call that queues it returns.
  enum class Mode : std::uint8_t { queued, immediate };

  CpuStream(Backend& backend, int64_t highway_target, Mode mode);
  ~CpuStream() override;

  // Queues Kernel(arguments, launch). As on a GPU, the arguments are copied by value. A kernel
  // reports a fault by throwing a Refusal. After the stream's first work, it allocates only when
  // the queue is deeper than kQueueDepth, and deeper than ever.
  template <auto Kernel, class Arguments>
  void launch(const Arguments& arguments) {
    static_assert(std::is_trivially_copyable_v<Arguments> && sizeof(Arguments) <= kArgumentBytes);
    const Run run = [](const Task& task) {
      Arguments copy;
      std::memcpy(static_cast<void*>(&copy), task.arguments.data(), sizeof(Arguments));
      Kernel(copy, task.launch);
    };
    submit(run, static_cast<const void*>(&arguments), sizeof(Arguments), nullptr);
  }

  void copy(void* to, const void* from, std::size_t bytes) override;
  void fill(void* to, int byte, std::size_t bytes) override;
  void call(void (*function)(void*), void* user_data) override;
  void record(Event& event) override;
  void reset(Event& event) override;
  void wait(Event& event) override;
  void set_host_threads(int count) override { threads_ = count; }
  void drain() override;
  void report_fault(Audience audience) override;

 private:
  static constexpr std::size_t kArgumentBytes = 1024;
  // How deep the queue gets depends on when its thread runs, so a warm-up cannot make the room.
  static constexpr std::size_t kQueueDepth = 256;

  struct Task;
  using Run = void (*)(const Task&);
  struct Task {
    Run run = nullptr;
    CpuLaunch launch{};
    std::array<std::byte, kArgumentBytes> arguments{};
    std::shared_ptr<void> subject;  // what an event task acts on
  };

  void submit(Run run, const void* arguments, std::size_t bytes, std::shared_ptr<void> subject);
  void drain(std::unique_lock<std::mutex>& lock);
  void run_front(std::unique_lock<std::mutex>& lock);
  bool can_run() const { return !pending_.empty() && running_on_ == std::thread::id(); }
  void serve();

  const int64_t highway_target_;
  const Mode mode_;
  std::atomic<int> threads_;

  std::mutex mutex_;
  std::condition_variable work_ready_;
  std::condition_variable task_done_;
  std::list<Task> pending_;
  std::list<Task> spare_;
  uint64_t submitted_ = 0;
  uint64_t completed_ = 0;
  std::thread::id running_on_;
  bool caller_helped_ = false;
  bool napping_ = false;
  bool stopping_ = false;
  PendingFaults faults_;
  std::thread thread_;
};

}  // namespace opgate::acl
