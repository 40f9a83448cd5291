// What a back end provides. The C functions check arguments once, then call this interface.
// Every method may throw a Refusal, and may be called from any thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "acl/acl_base.h"
#include "aclnn_api/runtime/refusal.h"

namespace opgate::acl {

class Backend;

// Picks an operator's kernel, and the concrete type behind a Stream or an Event.
enum class BackendKind : std::uint8_t { cpu, cuda };
enum class MemoryKind : std::uint8_t { device, pinned_host };

// The base of objects that are known by their identity.
class Pinned {
 public:
  Pinned() = default;
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;
  virtual ~Pinned() = default;
};

class Event : public Pinned {
 public:
  static constexpr const char* kKind = "event";
  static constexpr int kStaleStatus = ACL_ERROR_RT_PARAM_INVALID;

  virtual BackendKind kind() const = 0;
  virtual bool is_complete() = 0;
  virtual void synchronize() = 0;
  // Both events are complete, and of one kind.
  virtual float milliseconds_since(Event& start) = 0;
};

// Work that a stream has recorded in place of doing it.
class CapturedWork : public Pinned {
 public:
  static constexpr const char* kKind = "capture";
  static constexpr int kStaleStatus = ACL_ERROR_RT_PARAM_INVALID;

  // Queues it on that stream.
  virtual void replay() = 0;
};

// An ordered queue of work. Events passed to it are of its own kind.
class Stream : public Pinned, public std::enable_shared_from_this<Stream> {
 public:
  static constexpr const char* kKind = "stream";
  static constexpr int kStaleStatus = ACL_ERROR_RT_STREAM_CONTEXT;

  Stream(Backend& backend, int device) : backend_(backend), device_(device) {}
  Backend& backend() const { return backend_; }
  int device() const { return device_; }
  // The runtime's own handle. Null on the CPU.
  virtual void* native() const { return nullptr; }

  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void fill(void* to, int byte, std::size_t bytes) = 0;
  virtual void call(void (*function)(void*), void* user_data) = 0;
  virtual void record(Event& event) = 0;
  virtual void reset(Event& event) = 0;
  virtual void wait(Event& event) = 0;
  virtual void set_host_threads(int count) = 0;
  virtual void begin_capture() { refuse_capture(); }
  virtual std::shared_ptr<CapturedWork> end_capture() { refuse_capture(); }
  // Returns when the work queued so far is done.
  virtual void drain() = 0;
  // Throws, once, the first fault that finished work met. Whoever waits for the whole device may be
  // another thread, so a report to it leaves the fault for the stream's own caller too.
  enum class Audience : std::uint8_t { stream, device };
  virtual void report_fault(Audience audience) = 0;

 private:
  [[noreturn]] static void refuse_capture() {
    refuse(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "only a CUDA stream can capture");
  }

  Backend& backend_;
  int device_;
};

// The first fault that a stream has not yet reported, for each audience. It takes no lock.
class PendingFaults {
 public:
  void add(const Refusal& fault);
  void report(Stream::Audience audience);

 private:
  std::optional<Refusal> for_stream_, for_device_;
};

class Backend : public Pinned {
 public:
  virtual const char* name() const = 0;
  virtual BackendKind kind() const = 0;
  virtual int device_count() const = 0;
  // The instruction set, or the model of the GPU.
  virtual std::string hardware(int device) const = 0;
  // Makes it the calling thread's device for the underlying runtime too.
  virtual void select(int /*device*/) {}
  // 0 where the device's memory is the host's.
  virtual std::size_t free_bytes(int /*device*/) { return 0; }

  // Null when there is no room.
  virtual void* allocate(int device, MemoryKind kind, std::size_t bytes, bool huge_pages) = 0;
  virtual void release(void* memory, MemoryKind kind, std::size_t bytes) = 0;
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void fill(void* to, int byte, std::size_t bytes) = 0;

  virtual std::shared_ptr<Stream> create_stream(int device) = 0;
  // Without a device, it is the underlying runtime's current one.
  virtual std::shared_ptr<Stream> wrap_stream(void* native_stream, std::optional<int> device) = 0;
  virtual std::shared_ptr<Event> create_event(int device) = 0;
};

// A back end by its name, whether or not it can run here.
struct Target {
  std::string name;
  Backend* backend = nullptr;  // lives as long as the process
  std::string absence;         // why there is none
};

// These refuse a target that is unknown or absent. `origin` is where the name came from.
Backend& backend_named(std::string_view name, const char* origin);
Backend& thread_backend();
void require_device(const Backend& backend, int device);

}  // namespace opgate::acl
