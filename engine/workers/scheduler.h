// Starts jobs on a pool so that those which run side by side fit into memory.
#pragma once

#include <deque>
#include <map>

#include "engine/workers/worker_pool.h"

namespace opgate {

// In bytes.
struct MemoryPlan {
  int64_t budget = INT64_MAX / 2;
  int64_t largest_job = 0;
  int64_t per_worker = 0;  // its own needs
  int copies = 1;          // that a worker may hold of a job's tensors
};

class Scheduler final : public Executor {
 public:
  // Keeps a reference to the pool.
  Scheduler(WorkerPool& pool, const MemoryPlan& memory);

  bool has_free_lane() const override { return pool_.has_free_lane(); }
  bool can_start(const Job& job) const override;
  void start(Job job) override;
  bool is_idle() const override { return pool_.is_idle() && waiting_.empty(); }
  std::vector<Finished> wait() override;

 private:
  WorkerPool& pool_;
  int copies_;
  int64_t kept_bytes_;
  int64_t budget_;
  std::map<std::size_t, Job> running_;  // by ticket
  // Jobs that found no memory. Each gets another try, with all other workers gone.
  std::deque<Job> waiting_;
  bool retrying_ = false;
};

}  // namespace opgate
