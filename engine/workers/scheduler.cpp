#include "runner/scheduler.h"

#include <algorithm>

namespace opgate {
namespace {

// What each of several workers may keep between cases. A lone worker keeps all that it needs.
constexpr int64_t kSharedKeptBytes = int64_t{320} << 20;
// A worker's own needs.
constexpr int64_t kNativeBytes = int64_t{16} << 20;
constexpr int64_t kTorchBytes = int64_t{512} << 20;

bool compiles(const Options& options) { return options.legs.back().starts_with("graph_"); }

}  // namespace

// A compiled graph may work on a copy of what it updates.
Scheduler::Scheduler(WorkerPool& pool, const std::vector<SelectedCase>& cases,
                     const Options& options, int64_t budget)
    : pool_(pool),
      cases_(cases),
      copies_(compiles(options) ? 2 : 1),
      kept_bytes_(
          cases.empty() ? 0 : std::ranges::max_element(cases, {}, &SelectedCase::bytes)->bytes) {
  const int64_t workers = pool.lanes() * std::ssize(options.legs);
  if (workers > 1) kept_bytes_ = std::min({kept_bytes_, kSharedKeptBytes, budget / (8 * workers)});
  kept_bytes_ = std::min(kept_bytes_, budget);
  budget_ = budget - workers * (kept_bytes_ +
                                (options.cases.api == Api::aclnn ? kNativeBytes : kTorchBytes));
  pool_.set_kept_bytes(kept_bytes_);
}

int64_t Scheduler::bytes_for(const SelectedCase& each) const { return copies_ * each.bytes; }

bool Scheduler::can_start(std::size_t ticket) const {
  if (retrying_ || !waiting_.empty() || !pool_.has_free_lane()) return false;
  return pool_.is_idle() || in_use_ + bytes_for(cases_[ticket]) <= budget_;
}

void Scheduler::start(std::size_t ticket) {
  in_use_ += bytes_for(cases_[ticket]);
  pool_.start(ticket, {*cases_[ticket].row, cases_[ticket].data.files});
}

std::vector<WorkerPool::Finished> Scheduler::wait() {
  if (pool_.is_idle() && !waiting_.empty()) {
    pool_.set_kept_bytes(0);
    retrying_ = true;
    start(waiting_.front());
    waiting_.pop_front();
  }
  std::vector<WorkerPool::Finished> done;
  for (WorkerPool::Finished& finished : pool_.wait()) {
    in_use_ -= bytes_for(cases_[finished.ticket]);
    const bool found_no_memory =
        std::ranges::count(finished.legs, kOutOfMemory, &LegResult::word) > 0;
    if (std::exchange(retrying_, false)) {
      pool_.set_kept_bytes(kept_bytes_);
    } else if (found_no_memory) {
      waiting_.push_back(finished.ticket);
      continue;
    }
    done.push_back(std::move(finished));
  }
  return done;
}

}  // namespace opgate
