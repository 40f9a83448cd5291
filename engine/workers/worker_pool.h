// The runner's side of the workers. It loads nothing under test, so no kernel can take it down.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/stopwatch.h"
#include "engine/run/executor.h"
#include "engine/workers/process.h"
#include "engine/workers/protocol.h"

namespace opgate {

// The workers of one leg.
struct WorkerKind {
  std::string leg;
  std::vector<std::string> command;  // of a program that calls serve()
  Message setup;
  // Then a worker is replaced after any failure, and a failure is tried again in a fresh one.
  bool starts_quickly = false;

  bool operator==(const WorkerKind&) const = default;
};

struct PoolSettings {
  int lanes = 1;
  std::vector<int> devices{0};  // the lanes take them in turn
  double timeout_seconds = 0;   // 0 is none
  bool reuses_workers = true;

  bool operator==(const PoolSettings&) const = default;
};

struct PoolPlan : PoolSettings {
  std::vector<WorkerKind> kinds;
  Process::Environment environment;

  bool operator==(const PoolPlan&) const = default;
};

// A worker has ended, or was stopped, before its answer.
struct WorkerLost : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A lane takes one case at a time through every leg in turn. It keeps a worker for each leg, and
// replaces one that died, hung or may be damaged. Where a leg's first worker cannot start, the
// methods that wait throw UsageError.
class WorkerPool {
 public:
  // `must_stop` ends the wait of device() and ask().
  explicit WorkerPool(std::function<bool()> must_stop = {}) : must_stop_(std::move(must_stop)) {}

  // The workers of another plan are stopped; the pool must be idle.
  void follow(PoolPlan plan);
  const PoolPlan& plan() const { return plan_; }

  // Both go to the first leg's worker of a free lane, which they start if need be. An absent device
  // is no error.
  Device device();
  // Throws WorkerLost.
  Message ask(const Message& question);

  bool has_free_lane() const;
  bool is_idle() const;
  void start(std::size_t ticket, const RunRequest& request);
  // Waits for a moment at most.
  std::vector<Finished> wait();

  // Frees their memory; the pool must be idle.
  void stop_workers();
  // Lets the workers end by themselves. Returns a line for each that ended badly.
  std::vector<std::string> close();

 private:
  struct Worker {
    std::unique_ptr<Process> process;
    bool ready = false;
    Notice notice;
    std::vector<std::size_t> history;
  };
  struct Lane {
    std::vector<Worker> workers;  // by leg
    Message request;              // empty when the lane is free
    Finished progress;
    std::optional<LegResult> first_try;
    Stopwatch watch;

    bool is_free() const { return request.empty(); }
    std::size_t leg() const { return progress.legs.size(); }
    Worker& worker() { return workers[leg()]; }
  };

  Lane& free_lane();
  void send_request(Lane& lane);
  // A reply that ends a wait, or the result that stands for the worker's loss.
  std::optional<Reply> hear_from(Lane& lane, bool readable);
  Reply await(Lane& lane);
  std::optional<Reply> greet(Lane& lane, const Greeting& greeting);
  LegResult lose_worker(Lane& lane, Outcome outcome, const std::string& reason);
  void retire(Lane& lane, std::size_t leg);
  // Nothing while the case is tried again.
  std::optional<LegResult> settle(Lane& lane, LegResult result);

  std::function<bool()> must_stop_;
  PoolPlan plan_;
  std::vector<bool> leg_has_started_;
  std::vector<std::string> bad_ends_;
  std::vector<Lane> lanes_;
  Device device_;
};

}  // namespace opgate
