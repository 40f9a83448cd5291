// One way of calling an operator. Repetition and checks are written once, above these steps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>

#include "core/call.h"

namespace opgate {

// The implementation under test refused a call or reported a fault.
struct ExecutionError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// How a tensor really lies in its storage.
struct Placement {
  DType dtype = DType::float32;
  Layout layout;
};

// What a path knows about its latest launch.
struct LaunchFacts {
  std::string implementation;  // the file or callable that really ran
  int64_t workspace_bytes = 0;
  // Set by a path whose own steps would spoil a clock around launch() and synchronize().
  std::optional<double> microseconds;
  // Counts that show how it ran, such as the graphs that were compiled.
  std::map<std::string, int64_t> evidence;
};

class Path {
 public:
  Path() = default;
  Path(const Path&) = delete;
  Path& operator=(const Path&) = delete;
  virtual ~Path() = default;

  // Gives storage to every tensor but the returned ones. It lasts, like the call, until unbind().
  virtual void bind(const Call& call) = 0;
  virtual void unbind() = 0;

  // Offsets count bytes from the start of a tensor's storage. Threads may call these at once.
  virtual void write(TensorId tensor, int64_t offset, std::span<const std::byte> bytes) = 0;
  virtual void read(TensorId tensor, int64_t offset, std::span<std::byte> bytes) = 0;

  // Each launch needs a plan before it, and is finished after synchronize().
  virtual void plan() = 0;
  virtual void launch() = 0;
  virtual void synchronize() = 0;

  // After synchronize(). For a returned tensor this may differ from what the call expects.
  virtual Placement placement(TensorId tensor) = 0;
  virtual LaunchFacts facts() = 0;
};

}  // namespace opgate
