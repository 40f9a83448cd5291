// The runner's side of the workers. It loads nothing under test, so no kernel can take it down.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/stopwatch.h"
#include "engine/workers/process.h"
#include "engine/workers/protocol.h"

namespace opgate {

// One way in which each case is run, and the program whose workers do it.
struct Leg {
  std::string name;  // aclnn, eager, graph_cst or graph_dyn
  std::vector<std::string> command;
  // Then a worker is replaced after any failure, and a failure is tried again in a fresh one.
  bool starts_quickly = false;
};

struct PoolSettings {
  int lanes = 1;
  std::vector<int> devices{0};  // the lanes take them in turn
  double timeout_seconds = 0;   // 0 is none
  bool reuses_workers = true;
};

// A lane takes one case at a time through every leg in turn. It keeps a worker for each leg, and
// replaces one that died, hung or may be damaged.
class WorkerPool {
 public:
  struct Finished {
    std::size_t ticket;
    std::vector<LegResult> legs;
    // For a failure that a fresh worker did not repeat, the cases that its worker ran before it.
    std::vector<std::size_t> history;
  };

  // The settings' leg and device are filled in for each worker.
  WorkerPool(std::vector<Leg> legs, WorkerSettings settings, PoolSettings pool);

  // Starts a first worker, and asks it. Throws UsageError if it cannot start, unless the device is
  // absent.
  Device device();
  int lanes() const { return pool_.lanes; }
  // For workers that start from now on. Those that are there are stopped; the pool must be idle.
  void set_kept_bytes(int64_t bytes);

  bool has_free_lane() const;
  bool is_idle() const;
  void start(std::size_t ticket, const Job& job);
  // Waits for a moment at most. Throws UsageError if a leg's first worker cannot start.
  std::vector<Finished> wait();
  // Lets the workers end by themselves. Returns a line for each that ended badly.
  std::vector<std::string> close();

 private:
  struct Worker {
    std::unique_ptr<Process> process;
    bool ready = false;
    bool is_in_operator = false;
    std::string place;
    std::vector<std::size_t> history;
  };
  struct Lane {
    std::vector<Worker> workers;  // by leg
    Message job;                  // empty when the lane is free
    Finished progress{};
    std::optional<LegResult> first_try;
    Stopwatch watch;

    bool is_free() const { return job.empty(); }
    std::size_t leg() const { return progress.legs.size(); }
    Worker& worker() { return workers[leg()]; }
  };

  void start_worker(Lane& lane);
  void send_job(Lane& lane);
  std::optional<LegResult> hear_from(Lane& lane, bool readable);
  LegResult lose_worker(Lane& lane, Outcome outcome, const std::string& reason);
  void retire(Lane& lane, std::size_t leg);
  // Nothing while the case is tried again.
  std::optional<LegResult> settle(Lane& lane, LegResult result);

  std::vector<Leg> legs_;
  std::vector<bool> leg_has_started_;
  WorkerSettings settings_;
  PoolSettings pool_;
  std::vector<std::string> bad_ends_;
  std::vector<Lane> lanes_;
  Device device_;
};

}  // namespace opgate
