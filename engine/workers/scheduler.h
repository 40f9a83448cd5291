// Starts cases on a pool so that those which run side by side fit into memory.
#pragma once

#include <deque>

#include "runner/selection.h"
#include "engine/workers/worker_pool.h"

namespace opgate {

class Scheduler {
 public:
  // Keeps references to the pool and the cases. A ticket is an index into the cases.
  Scheduler(WorkerPool& pool, const std::vector<SelectedCase>& cases, const Options& options,
            int64_t budget);

  bool can_start(std::size_t ticket) const;
  void start(std::size_t ticket);
  bool is_idle() const { return pool_.is_idle() && waiting_.empty(); }
  // Waits for a moment at most.
  std::vector<WorkerPool::Finished> wait();

 private:
  int64_t bytes_for(const SelectedCase& each) const;

  WorkerPool& pool_;
  const std::vector<SelectedCase>& cases_;
  int copies_;
  int64_t kept_bytes_;
  int64_t budget_;
  int64_t in_use_ = 0;
  // Cases that found no memory. Each gets another try, with all other workers gone.
  std::deque<std::size_t> waiting_;
  bool retrying_ = false;
};

}  // namespace opgate
