#include "aclnn_api/runtime/cpu/cpu_stream.h"

#include <chrono>
#include <utility>

#include "aclnn_api/runtime/cpu/thread_pool.h"

namespace opgate::acl {
namespace {

using Clock = std::chrono::steady_clock;

// A caller that launches and synchronises in turn runs its own work. Waking the stream's thread
// for each launch would only take a core from the kernel, so the thread then checks this often.
constexpr std::chrono::milliseconds kNap{1};

// One record of an event. Waiters hold the record that was the latest when they asked.
class Record {
 public:
  void complete() {
    const std::scoped_lock lock(mutex_);
    time_ = Clock::now();
    completed_.notify_all();
  }

  bool is_complete() {
    const std::scoped_lock lock(mutex_);
    return time_.has_value();
  }

  Clock::time_point await() {
    std::unique_lock lock(mutex_);
    while (!time_) completed_.wait(lock);
    return *time_;
  }

  std::atomic<bool> was_reset{false};

 private:
  std::mutex mutex_;
  std::condition_variable completed_;
  std::optional<Clock::time_point> time_;
};

class CpuEvent final : public Event {
 public:
  // Null if the event was never recorded.
  std::shared_ptr<Record> latest() {
    const std::scoped_lock lock(mutex_);
    return latest_;
  }

  void publish(std::shared_ptr<Record> record) {
    const std::scoped_lock lock(mutex_);
    latest_ = std::move(record);
  }

  BackendKind kind() const override { return BackendKind::cpu; }

  bool is_complete() override {
    const auto record = latest();
    return record && !record->was_reset && record->is_complete();
  }

  void synchronize() override {
    if (const auto record = latest()) record->await();
  }

  float milliseconds_since(Event& start) override {
    const auto began = static_cast<CpuEvent&>(start).latest()->await();
    return std::chrono::duration<float, std::milli>(latest()->await() - began).count();
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<Record> latest_;
};

struct Copy {
  void* to;
  const void* from;
  std::size_t bytes;
  static void run(const Copy& self, const CpuLaunch& /*launch*/) {
    std::memmove(self.to, self.from, self.bytes);
  }
};

struct Fill {
  void* to;
  int byte;
  std::size_t bytes;
  static void run(const Fill& self, const CpuLaunch& /*launch*/) {
    std::memset(self.to, self.byte, self.bytes);
  }
};

struct HostCall {
  void (*function)(void*);
  void* user_data;
  static void run(const HostCall& self, const CpuLaunch& /*launch*/) {
    self.function(self.user_data);
  }
};

Record& as_record(const std::shared_ptr<void>& subject) {
  return *static_cast<Record*>(subject.get());
}

}  // namespace

std::shared_ptr<Event> make_cpu_event() { return std::make_shared<CpuEvent>(); }

CpuStream::CpuStream(Backend& backend, int64_t highway_target, Mode mode)
    : Stream(backend, 0),
      highway_target_(highway_target),
      mode_(mode),
      threads_(default_thread_count()) {}

CpuStream::~CpuStream() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  work_ready_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void CpuStream::copy(void* to, const void* from, std::size_t bytes) {
  launch<&Copy::run>(Copy{to, from, bytes});
}

void CpuStream::fill(void* to, int byte, std::size_t bytes) {
  launch<&Fill::run>(Fill{to, byte, bytes});
}

void CpuStream::call(void (*function)(void*), void* user_data) {
  launch<&HostCall::run>(HostCall{function, user_data});
}

void CpuStream::record(Event& event) {
  auto record = std::make_shared<Record>();
  submit([](const Task& task) { as_record(task.subject).complete(); }, nullptr, 0, record);
  static_cast<CpuEvent&>(event).publish(std::move(record));
  work_ready_.notify_one();  // whoever waits for the event cannot help to run this stream
}

void CpuStream::reset(Event& event) {
  if (auto record = static_cast<CpuEvent&>(event).latest()) {
    submit([](const Task& task) { as_record(task.subject).was_reset = true; }, nullptr, 0,
           std::move(record));
  }
}

void CpuStream::wait(Event& event) {
  if (auto record = static_cast<CpuEvent&>(event).latest()) {
    submit([](const Task& task) { as_record(task.subject).await(); }, nullptr, 0,
           std::move(record));
  }
}

void CpuStream::submit(Run run, const void* arguments, std::size_t bytes,
                       std::shared_ptr<void> subject) {
  std::unique_lock lock(mutex_);
  if (mode_ == Mode::queued && !thread_.joinable()) {
    spare_.resize(kQueueDepth);
    thread_ = std::thread([this] { serve(); });
  }
  if (spare_.empty()) spare_.emplace_back();
  Task& task = spare_.front();
  task.run = run;
  task.launch = {highway_target_, threads_};
  task.subject = std::move(subject);
  if (bytes > 0) std::memcpy(task.arguments.data(), arguments, bytes);
  pending_.splice(pending_.end(), spare_, spare_.begin());
  ++submitted_;

  if (mode_ == Mode::immediate) {
    drain(lock);
  } else if (!napping_) {
    work_ready_.notify_one();
  }
}

void CpuStream::drain() {
  std::unique_lock lock(mutex_);
  drain(lock);
}

void CpuStream::drain(std::unique_lock<std::mutex>& lock) {
  if (running_on_ == std::this_thread::get_id()) {
    refuse(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "a host function must not wait for its own stream");
  }
  caller_helped_ = true;
  for (const uint64_t goal = submitted_; completed_ < goal;) {
    if (can_run()) {
      run_front(lock);
    } else {
      task_done_.wait(lock);
    }
  }
  if (can_run()) work_ready_.notify_one();
}

void CpuStream::run_front(std::unique_lock<std::mutex>& lock) {
  Task& task = pending_.front();
  running_on_ = std::this_thread::get_id();
  lock.unlock();
  std::optional<Refusal> fault;
  try {
    task.run(task);
  } catch (Refusal& refusal) {
    fault = std::move(refusal);
  } catch (...) {
    fault.emplace(ACL_ERROR_RT_FAILURE, "work threw");  // short enough to need no allocation
  }
  task.subject.reset();
  lock.lock();
  if (fault) faults_.add(*fault);
  spare_.splice(spare_.begin(), pending_, pending_.begin());
  running_on_ = {};
  ++completed_;
  task_done_.notify_all();
}

void CpuStream::serve() {
  std::unique_lock lock(mutex_);
  while (!stopping_ || !pending_.empty()) {
    if (can_run()) {
      run_front(lock);
    } else if (std::exchange(caller_helped_, false)) {
      napping_ = true;
      work_ready_.wait_for(lock, kNap);
      napping_ = false;
    } else {
      work_ready_.wait(lock);
    }
  }
}

void CpuStream::report_fault(Audience audience) {
  const std::scoped_lock lock(mutex_);
  faults_.report(audience);
}

}  // namespace opgate::acl
