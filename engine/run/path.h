// One way of calling an operator. Repetition and checks are written once, above these steps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/call.h"
#include "core/comparison.h"
#include "core/measurement.h"
#include "core/procedure.h"
#include "engine/run/finding.h"

namespace opgate {

// The implementation under test did not carry a step out.
struct ExecutionError : std::runtime_error {
  using std::runtime_error::runtime_error;
  // The operator raised or returned it, and has no work left. So the process can go on.
  bool is_ordinary = false;
};

// The operator itself said no.
struct Refused : ExecutionError {
  using ExecutionError::ExecutionError;

  int status = 0;  // 0 where a path has no statuses
  bool after_planning = false;
  bool in_queued_work = false;
};

struct OutOfMemory : ExecutionError {
  using ExecutionError::ExecutionError;
};

// This path, or this library, does not offer an optional step.
struct Unable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct PathSettings {
  // What holds the operators under test, in search order.
  std::vector<std::string> libraries;
  bool checks = true;
  int device = 0;
  bool has_named_libraries = false;  // else they are opgate's own
  std::string backend;               // of opgate's runtime; empty for its first
};

inline constexpr const char* kOnlyOurKernels = "only opgate's own kernels are built for it";

// What a path runs on.
struct Device {
  std::string name;
  int64_t free_bytes = 0;  // 0 if that is not known, or is the host's memory
  int count = 0;           // of such devices; 0 if that is not known
  std::string absence;     // why there is none
  // Of opgate's runtime, where the settings named none: each with why it is absent.
  std::vector<std::pair<std::string, std::string>> backends;
};

// How a tensor really lies in its storage.
struct Placement {
  DType dtype = DType::float32;
  Layout layout;
};

// What a path knows about its latest launch.
struct LaunchFacts {
  int64_t workspace_bytes = 0;
  // Set by a path whose own steps would spoil a clock around launch() and synchronize().
  std::optional<double> microseconds;
  // Counts that show how it ran, such as the graphs that were compiled.
  std::map<std::string, int64_t> evidence;
};

struct Inspection {
  std::vector<Finding> findings;
  std::set<std::string> unchecked;
};

struct TimingSetup {
  BenchMode mode;
  std::string platform;
};

// In microseconds.
struct LaunchTimes {
  double planning = 0, launch = 0;
};

// A digest of each piece of each output, so that launches can be compared without keeping one.
using Digests = std::vector<std::vector<std::size_t>>;

// The part of a path whose tensors are a caller's own objects, which no storage of the engine could
// stand for. It fills and judges them itself, and Path::inspect() checks their memory.
class Holder {
 public:
  virtual ~Holder() = default;
  // The call lasts until the next launch. An in-place tensor that is not loaded carries on.
  virtual void load(const Call& call, bool in_place_too) = 0;
  virtual std::vector<Comparison> judge() = 0;
  virtual Digests digest() = 0;
};

class Path {
 public:
  Path() = default;
  Path(const Path&) = delete;
  Path& operator=(const Path&) = delete;
  virtual ~Path() = default;

  virtual Device device() = 0;
  virtual Holder* holder() { return nullptr; }
  // The file or callable that the latest call was bound to.
  virtual std::string implementation() const = 0;

  // Gives storage and guard bands to every tensor but the returned ones. They last, like the call,
  // until unbind() or the next bind().
  virtual void bind(const Call& call) = 0;
  virtual void unbind() = 0;
  // Up to this much storage stays for the next call, since fresh pages cost more than filling them.
  virtual void keep_storage(int64_t bytes) = 0;

  // Offsets count bytes from the start of a tensor's storage, and reach into its guard bands.
  // A 4-bit element counts as a byte, and the path packs it. Threads may call these at once.
  virtual void write(TensorId tensor, int64_t offset, std::span<const std::byte> bytes) = 0;
  virtual void read(TensorId tensor, int64_t offset, std::span<std::byte> bytes) = 0;
  // What those offsets count from, where the host can use the memory in place. Else null.
  virtual std::byte* host_address(TensorId /*tensor*/) { return nullptr; }

  // A launch needs a plan and a preparation before it, and is finished after synchronize().
  virtual void plan() = 0;
  virtual void prepare() = 0;  // the path's own work, such as poisoning a workspace
  virtual void launch() = 0;
  virtual void synchronize() = 0;

  // After synchronize(). For a returned tensor this may differ from what the call expects.
  virtual Placement placement(TensorId tensor) = 0;
  virtual LaunchFacts facts() = 0;
  // Checks what only the path can see: memory of its own, and what the operator declares.
  virtual Inspection inspect() = 0;

  // Some checks would change which kernel runs, so a path may leave them to a further launch. This
  // says how that launch differs, and makes the next one such a launch. Empty if it needs no more.
  // They are numbered from 0. A procedure may ask for others, as for each of an autotuner's
  // choices.
  virtual std::string ready_further_launch(Procedure /*procedure*/, int /*number*/) { return ""; }

  // For --bench, once a call has been launched. The mode may fall back on eager. This may launch.
  virtual TimingSetup start_timing(BenchMode mode) = 0;
  // What must follow a write and is not timed, such as a copy to a device.
  virtual void ready_timed_launch() {}
  // Leaves no right result where the next timed launch may put its own.
  virtual void poison_timed_results() {}
  // A whole call, with none of the path's own checks.
  virtual LaunchTimes timed_launch() = 0;
  // Makes the results of the latest one readable.
  virtual void fetch_timed_results() {}
  // Microseconds to copy within the tensors' device. Nothing where their memory is the host's.
  virtual std::optional<double> time_device_copy(int64_t /*bytes*/) { return {}; }

  // Optional steps, which follow plan(). The maps go from a tensor to its spare buffer.
  // Lets the plan serve any number of launches.
  virtual void keep_plan() { throw Unable("this path cannot keep a plan"); }
  // Tells a kept plan that inputs have changed places with their spares, as far as it can.
  virtual void move_inputs(const std::map<TensorId, TensorId>& /*spares*/) {}
  // Queues a copy from each spare, ahead of the next launch.
  virtual void queue_copies(const std::map<TensorId, TensorId>& /*spares*/) {
    throw Unable("this path has no stream");
  }
  // Gives the next launch a byte less than it asked for.
  virtual void shorten_workspace() { throw Unable("this path has no workspace"); }
};

}  // namespace opgate
