// The Python that answers the runner's questions, so that the runner imports nothing itself.
#pragma once

#include <memory>

#include "engine/workers/process.h"
#include "engine/workers/protocol.h"

namespace opgate {

// It starts with the first errand, and again after one that it did not survive. Only one thread may
// use it.
class ErrandWorker {
 public:
  ErrandWorker(std::vector<std::string> command, WorkerSettings settings, double timeout_seconds);

  // Both throw UsageError if it cannot start.
  LegResult run(const Errand& errand);
  std::string ask(const std::string& question);
  // Frees its memory until the next errand.
  void rest() { process_.reset(); }

 private:
  // Nothing, with the reason in `end_`, if the worker is lost.
  std::optional<Message> exchange(const Message& message, double timeout_seconds);

  std::vector<std::string> command_;
  WorkerSettings settings_;
  double timeout_seconds_;
  std::unique_ptr<Process> process_;
  std::string end_;
};

}  // namespace opgate
