#include "paths/host/host_path.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/library.h"
#include "core/text.h"
#include "engine/run/memory_checks.h"

namespace opgate {

void HostPath::bind(const Call& call) {
  call_ = &call;
  storages_ = arena_.place(call);
  placements_.clear();
  earlier_results_.clear();
  inspection_ = {};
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

void HostPath::refuse_fall_through() const {
  constexpr const char* kOurs = "libopgate_torch.so";
  const auto is_ours = [&](const std::filesystem::path& file) {
    return std::filesystem::canonical(file).filename() == kOurs;
  };
  const std::vector<std::string>& files = settings_.libraries;
  if (is_loaded(kOurs) && (files.size() != 1 || !is_ours(files.front())))
    throw std::runtime_error(
        fmt::format("{} was loaded beside the library under test, so opgate's own operator could "
                    "pass in its place; neither link nor name it",
                    kOurs));
}

// The module needs PyTorch, which a Python worker has loaded only by now.
void HostPath::prepare() {
  if (allocator_ == nullptr && settings_.checks && can_guard_allocations())
    allocator_ = Library(library_directory() / kAllocatorModule)
                     .require<const AllocatorHooks* (*)()>(kAllocatorEntry)();
}

void HostPath::start_guarding() {
  if (allocator_ == nullptr) return;
  const auto output = std::ranges::find_if(call_->tensors, &Tensor::returned);
  const DType dtype = output != call_->tensors.end() ? part_of(output->dtype) : DType::bfloat16;
  uint64_t poison = 0;
  fill_poison(dtype, &poison, static_cast<int64_t>(sizeof poison) / element_bytes(dtype));
  allocator_->start(poison);
}

void HostPath::launch() {
  start_guarding();
  std::vector<Returned> returned;
  try {
    returned = invoke();
  } catch (...) {
    stop_guarding(returned);
    throw;
  }
  // A call that must be refused has no outputs to judge.
  if (!call_->outputs.empty() && !call_->has_unknown_results) accept(returned);
  stop_guarding(returned);
}

void HostPath::fetch_timed_results() {
  earlier_results_.clear();  // a timed launch keeps none alive
  const std::vector<Returned> returned = latest_results();
  if (!call_->has_unknown_results) accept(returned);
  stop_guarding(returned);
}

void HostPath::stop_guarding(const std::vector<Returned>& returned) {
  if (allocator_ == nullptr) return;
  auto report = [&](const AllocatorHooks::Breach& breach) {
    const auto place = std::ranges::find(storages_, breach.buffer);
    const bool is_output = place != storages_.end() && !returned.empty();
    const std::string name = is_output ? call_->tensors[place - storages_.begin()].label
                                       : "a tensor that the call allocated";
    Damage::between({breach.found, breach.guard_bytes}, {breach.filler, breach.guard_bytes},
                    breach.before_buffer)
        .report(name, breach.before_buffer, inspection_.findings);
  };
  allocator_->stop(
      [](void* context, const AllocatorHooks::Breach& breach) {
        (*static_cast<decltype(report)*>(context))(breach);
      },
      &report);
}

Inspection HostPath::inspect() { return std::exchange(inspection_, {}); }

void HostPath::accept(const std::vector<Returned>& returned) {
  const auto expected = std::ranges::count_if(call_->tensors, &Tensor::returned);
  if (std::ssize(returned) != expected) {
    throw ExecutionError(fmt::format("{} returned {} tensors; it must return {}", call_->function,
                                     returned.size(), expected));
  }
  std::vector<const void*> results;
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

    if (layout.elements() == 0 || tensor.is_view) continue;
    results.push_back(tensor.origin);
    if (std::ranges::any_of(earlier_results_, [&](const auto& earlier) {
          return std::ranges::count(earlier, tensor.origin) > 0;
        }))
      inspection_.findings.push_back(
          {call_->tensors[i].label, "fresh",
           "the call returned the memory of an earlier result that is still in use"});
  }
  earlier_results_.push_back(std::move(results));
  if (earlier_results_.size() > kResultsKept) earlier_results_.erase(earlier_results_.begin());
}

}  // namespace opgate
