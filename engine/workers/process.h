#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/workers/channel.h"

namespace opgate {

// A child, started by exec in a process group of its own. It has a channel to us, no standard
// input, and our standard error for all that it prints.
class Process {
 public:
  using Environment = std::map<std::string, std::string>;

  // `environment` is laid over ours. Throws UsageError if the program cannot be started.
  Process(std::vector<std::string> command, const Environment& environment);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { stop(0); }

  Channel& channel() { return *channel_; }
  bool has_ended() const;
  // Closes the channel, waits this long at most, then kills it with all that it has started.
  // Returns the wait status.
  int stop(double patience_seconds);

 private:
  pid_t id_ = 0;
  std::string mark_;  // in its environment, and so in that of its descendants
  std::unique_ptr<Channel> channel_;
  std::optional<int> status_;
};

// In such a child. From now on, it and all that it has started are killed once the parent has gone.
void end_with_parent();

inline constexpr const char* kSentDamage =
    "sent a damaged message, as when a kernel writes to a descriptor that is not its own";

// What holds a worker, and all that it loads, to this many threads.
Process::Environment thread_budget(int threads);

// "was killed by signal 11 (Segmentation fault)", or "exited with status 3".
std::string describe_end(int wait_status);

}  // namespace opgate
