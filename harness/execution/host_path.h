// The storage steps of a framework path whose tensors are in this process's memory.
#pragma once

#include <vector>

#include "harness/execution/arena.h"
#include "harness/execution/path.h"

namespace opgate {

class HostPath : public Path {
 public:
  explicit HostPath(int64_t kept_bytes) : arena_(Arena::host_memory(), kept_bytes) {}

  void bind(const Call& call) override;
  void unbind() override;
  void write(TensorId tensor, int64_t offset, std::span<const std::byte> bytes) override;
  void read(TensorId tensor, int64_t offset, std::span<std::byte> bytes) override;
  void plan() override {}  // a framework plans inside its call
  Placement placement(TensorId tensor) override;

 protected:
  // A tensor that the callee returned, from its first element on.
  struct Returned {
    void* data;
    std::string dtype;
    Dims shape;
    Dims strides;
  };

  const Call& call() const { return *call_; }
  std::byte* storage(TensorId tensor) const {
    return storages_.at(static_cast<std::size_t>(tensor));
  }
  // The memory must stay valid until the next launch. Throws if the count is not the call's.
  void accept_returned(const std::vector<Returned>& returned);

 private:
  Arena arena_;
  const Call* call_ = nullptr;
  std::vector<std::byte*> storages_;
  std::vector<Placement> placements_;
};

}  // namespace opgate
