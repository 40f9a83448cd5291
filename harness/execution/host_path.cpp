#include "harness/execution/host_path.h"

#include <fmt/format.h>

#include <algorithm>

namespace opgate {

void HostPath::bind(const Call& call) {
  call_ = &call;
  storages_ = arena_.place(call);
  placements_.clear();
  for (const Tensor& tensor : call.tensors) placements_.push_back({tensor.dtype, tensor.layout});
}

void HostPath::unbind() {
  call_ = nullptr;
  storages_.clear();
  arena_.trim();
}

void HostPath::write(TensorId tensor, int64_t offset, std::span<const std::byte> bytes) {
  std::ranges::copy(bytes, storage(tensor) + offset);
}

void HostPath::read(TensorId tensor, int64_t offset, std::span<std::byte> bytes) {
  std::copy_n(storage(tensor) + offset, bytes.size(), bytes.begin());
}

Placement HostPath::placement(TensorId tensor) {
  return placements_.at(static_cast<std::size_t>(tensor));
}

void HostPath::accept_returned(const std::vector<Returned>& returned) {
  const auto expected = std::ranges::count_if(call_->tensors, &Tensor::returned);
  if (std::ssize(returned) != expected) {
    throw ExecutionError(fmt::format("{} returned {} tensors; it must return {}", call_->function,
                                     returned.size(), expected));
  }
  auto next = returned.begin();
  for (std::size_t i = 0; i < call_->tensors.size(); ++i) {
    if (!call_->tensors[i].returned) continue;
    const Returned& tensor = *next++;
    const auto dtype = find_dtype(tensor.dtype);
    if (!dtype) {
      throw ExecutionError(fmt::format("{} has dtype {}; it must be {}", call_->tensors[i].label,
                                       tensor.dtype, call_->tensors[i].dtype));
    }
    Layout layout{.shape = tensor.shape, .strides = tensor.strides};
    layout.storage_shape = {layout.extent()};
    storages_[i] = static_cast<std::byte*>(tensor.data);
    placements_[i] = {*dtype, layout};
  }
}

}  // namespace opgate
