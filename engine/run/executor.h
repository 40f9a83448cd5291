#pragma once

#include <vector>

#include "core/case.h"
#include "core/result.h"

namespace opgate {

struct Job {
  std::size_t ticket = 0;  // by which its result is known
  Case test;
  int64_t bytes = 0;  // of memory
  // A crash or a timeout then tells whether the operator was running.
  bool announces = false;
};

struct Finished {
  std::size_t ticket = 0;
  std::vector<LegResult> legs;
  // For a failure that a fresh worker did not repeat, the jobs that its worker ran before it.
  std::vector<std::size_t> history;
};

// Where jobs run: in this process, or on a pool of workers.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual bool has_free_lane() const = 0;
  // Whether the job fits beside those that are running.
  virtual bool can_start(const Job& job) const = 0;
  virtual void start(Job job) = 0;
  virtual bool is_idle() const = 0;
  // Waits for a moment at most.
  virtual std::vector<Finished> wait() = 0;
};

}  // namespace opgate
