#include "engine/workers/scheduler.h"

#include <algorithm>
#include <utility>

namespace opgate {

Scheduler::Scheduler(WorkerPool& pool, const MemoryPlan& memory)
    : pool_(pool),
      copies_(memory.copies),
      kept_bytes_(std::min(memory.largest_job, memory.budget)) {
  // What each of several workers may keep between cases. A lone worker keeps all that it needs.
  constexpr int64_t kSharedKeptBytes = int64_t{320} << 20;
  const int64_t workers = pool.plan().lanes * std::ssize(pool.plan().kinds);
  if (workers > 1)
    kept_bytes_ = std::min({kept_bytes_, kSharedKeptBytes, memory.budget / (8 * workers)});
  budget_ = memory.budget - workers * (kept_bytes_ + memory.per_worker);
}

bool Scheduler::can_start(const Job& job) const {
  if (retrying_ || !waiting_.empty() || !pool_.has_free_lane()) return false;
  int64_t bytes = job.bytes;
  for (const auto& other : running_) bytes += other.second.bytes;
  return running_.empty() || copies_ * bytes <= budget_;
}

void Scheduler::start(Job job) {
  pool_.start(job.ticket, {job.test, retrying_ ? 0 : kept_bytes_, job.announces});
  running_[job.ticket] = std::move(job);
}

std::vector<Finished> Scheduler::wait() {
  if (pool_.is_idle() && !waiting_.empty()) {
    pool_.stop_workers();
    retrying_ = true;
    start(std::move(waiting_.front()));
    waiting_.pop_front();
  }
  std::vector<Finished> done;
  for (Finished& finished : pool_.wait()) {
    auto job = running_.extract(finished.ticket);
    const bool found_no_memory =
        std::ranges::count(finished.legs, kOutOfMemory, &LegResult::word) > 0;
    if (!std::exchange(retrying_, false) && found_no_memory) {
      waiting_.push_back(std::move(job.mapped()));
    } else {
      done.push_back(std::move(finished));
    }
  }
  return done;
}

}  // namespace opgate
