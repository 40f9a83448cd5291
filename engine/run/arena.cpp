#include "engine/run/arena.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/text.h"
#include "engine/run/path.h"

namespace opgate {
namespace {

constexpr int64_t kAlignment = 512;
constexpr int64_t kLeastGuard = int64_t{4} << 10;
constexpr int64_t kMostGuard = int64_t{4} << 20;
constexpr std::size_t kHugePage = std::size_t{2} << 20;

void* allocate_on_host(std::size_t bytes) {
  void* block = nullptr;
  if (posix_memalign(&block, kHugePage, bytes) != 0) return nullptr;
  madvise(block, bytes, MADV_HUGEPAGE);  // only a hint
  return block;
}

int64_t aligned(int64_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

int64_t storage_bytes(const Tensor& tensor) {
  return tensor.layout.storage_elements() * element_bytes(tensor.dtype);
}

}  // namespace

Guards guards_of(const Tensor& tensor) {
  const Dims& shape = tensor.layout.shape;
  const int64_t bytes = storage_bytes(tensor);
  const int64_t slice = shape.empty() ? 0 : bytes / std::max<int64_t>(shape.front(), 1);
  const int64_t width = aligned(std::clamp(slice, kLeastGuard, kMostGuard));
  return {width, width + aligned(bytes) - bytes};
}

int64_t lead_elements(const Tensor& tensor) {
  return tensor.reach.lead_rows == 0 ? 0 : tensor.reach.lead_rows * tensor.layout.strides.front();
}

int64_t touched_bytes(const Call& call) {
  int64_t total = 0;
  for (const Tensor& tensor : call.tensors) {
    const Guards guards = guards_of(tensor);
    total += guards.before + guards.after + (tensor.watched.empty() ? storage_bytes(tensor) : 0);
    for (const Interval& part : tensor.watched) total += part.count * element_bytes(tensor.dtype);
  }
  return total;
}

Arena::Memory Arena::host_memory() { return {allocate_on_host, std::free}; }

Arena::~Arena() { release(); }

std::vector<std::byte*> Arena::place(const Call& call) {
  TensorList order = call.tensor_ids();
  std::erase_if(order, [&](TensorId id) { return call[id].returned; });
  std::ranges::stable_sort(order, {}, [&](TensorId id) { return call[id].storage_rank; });
  std::vector<int64_t> offsets;
  int64_t needed = 0;
  for (const TensorId id : order) {
    const Guards guards = guards_of(call[id]);
    // As much again, for an offset that wraps to a negative one.
    needed += aligned(2 * lead_elements(call[id]) * element_bytes(call[id].dtype));
    offsets.push_back(needed + guards.before);
    needed += guards.before + storage_bytes(call[id]) + guards.after;
  }
  if (needed > block_bytes_) {
    release();
    // Pages that no case touches cost nothing, so the first block is the one to keep.
    for (const int64_t bytes : {std::max(needed, kept_bytes_), needed}) {
      block_ = memory_.allocate(bytes);
      block_bytes_ = block_ != nullptr ? bytes : 0;
      if (block_ != nullptr) break;
    }
    if (block_ == nullptr)
      throw OutOfMemory(fmt::format("cannot allocate {} bytes for the case's tensors", needed));
  }
  std::vector<std::byte*> places(call.tensors.size());
  for (std::size_t i = 0; i < order.size(); ++i)
    places[static_cast<std::size_t>(order[i])] = static_cast<std::byte*>(block_) + offsets[i];
  return places;
}

void Arena::trim() {
  if (block_bytes_ > kept_bytes_) release();
}

void Arena::release() {
  if (block_ != nullptr) memory_.release(std::exchange(block_, nullptr));
  block_bytes_ = 0;
}

}  // namespace opgate
