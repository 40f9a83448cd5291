// What the framework paths share: storage in this process's memory, and checks of what an
// operator returns.
#pragma once

#include <vector>

#include "engine/run/arena.h"
#include "engine/run/path.h"
#include "paths/host/allocator_hooks.h"

namespace opgate {

class HostPath : public Path {
 public:
  // A launch's results must stay alive for this many more, so that their memory is not reused.
  static constexpr std::size_t kResultsKept = 3;

  explicit HostPath(PathSettings settings)
      : settings_(std::move(settings)), arena_(Arena::host_memory()) {}

  Device device() override { return {"cpu"}; }
  void bind(const Call& call) override;
  void unbind() override;
  void keep_storage(int64_t bytes) override { arena_.keep(bytes); }
  void write(TensorId tensor, int64_t offset, std::span<const std::byte> bytes) override;
  void read(TensorId tensor, int64_t offset, std::span<std::byte> bytes) override;
  std::byte* host_address(TensorId tensor) override { return storage(tensor); }
  void plan() override {}  // a framework plans inside its call
  void prepare() override;
  void launch() final;
  void synchronize() override {}
  Placement placement(TensorId tensor) override;
  Inspection inspect() override;
  void poison_timed_results() override { start_guarding(); }
  void fetch_timed_results() final;

 protected:
  // A tensor that the callee returned, from its first element on.
  struct Returned {
    void* data;
    std::string dtype;
    Dims shape;
    Dims strides;
    bool is_view = false;       // of an argument
    const void* origin = data;  // where the callee put it, if `data` is a copy
  };

  const PathSettings& settings() const { return settings_; }
  const Call& call() const { return *call_; }
  std::byte* storage(TensorId tensor) const {
    return storages_.at(static_cast<std::size_t>(tensor));
  }
  std::span<std::byte* const> storages() const { return storages_; }
  Inspection& inspection() { return inspection_; }
  // Call it once the libraries are loaded. Throws if they brought opgate's own operators along.
  void refuse_fall_through() const;

 private:
  // Calls the operator.
  virtual std::vector<Returned> invoke() = 0;
  // Of a timed launch too.
  virtual std::vector<Returned> latest_results() = 0;
  virtual bool can_guard_allocations() const { return true; }
  void accept(const std::vector<Returned>& returned);
  void start_guarding();
  void stop_guarding(const std::vector<Returned>& returned);

  PathSettings settings_;
  Arena arena_;
  const AllocatorHooks* allocator_ = nullptr;
  const Call* call_ = nullptr;
  std::vector<std::byte*> storages_;
  std::vector<Placement> placements_;
  std::vector<std::vector<const void*>> earlier_results_;
  Inspection inspection_;
};

// It is a module, so that only a worker loads LibTorch.
inline constexpr const char* kEagerPathModule = "libopgate_eager_path.so";
inline constexpr const char* kEagerPathEntry = "opgate_make_eager_path";
using EagerPathEntry = Path* (*)(const PathSettings&);

}  // namespace opgate
