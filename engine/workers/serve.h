// A worker's side of the protocol.
#pragma once

#include <functional>
#include <memory>

#include "engine/workers/protocol.h"

namespace opgate {

// What a program does in a worker.
class Service {
 public:
  using Notify = std::function<void(const Notice&)>;

  virtual ~Service() = default;
  virtual Device device() = 0;
  // Does not throw for a fault of the case.
  virtual LegResult run(const RunRequest& request, const Notify& notify) = 0;
  virtual Message answer(const Message& question) = 0;
};

// Answers the pool that started this process until it has no more, and returns the exit status.
// `start` throws Unable where the device is absent.
int serve(const std::function<std::unique_ptr<Service>(const Start&)>& start) noexcept;

}  // namespace opgate
