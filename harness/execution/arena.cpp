#include "harness/execution/arena.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <utility>

namespace opgate {
namespace {

constexpr int64_t kAlignment = 512;
// Room for aligning the tensors of any usual call.
constexpr int64_t kSlack = int64_t{1} << 20;
constexpr std::size_t kHugePage = std::size_t{2} << 20;

void* allocate_on_host(std::size_t bytes) {
  void* block = nullptr;
  if (posix_memalign(&block, kHugePage, bytes) != 0) return nullptr;
  madvise(block, bytes, MADV_HUGEPAGE);  // only a hint
  return block;
}

}  // namespace

Arena::Memory Arena::host_memory() { return {allocate_on_host, std::free}; }

Arena::Arena(Memory memory, int64_t kept_bytes)
    : memory_(std::move(memory)), kept_bytes_(kept_bytes + kSlack) {}

Arena::~Arena() { release(); }

std::vector<std::byte*> Arena::place(const Call& call) {
  std::vector<int64_t> offsets;
  int64_t needed = 0;
  for (const Tensor& tensor : call.tensors) {
    offsets.push_back(needed);
    const int64_t bytes =
        tensor.returned ? 0 : tensor.layout.storage_elements() * element_bytes(tensor.dtype);
    needed += (bytes / kAlignment + 1) * kAlignment;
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
      throw std::runtime_error(
          fmt::format("cannot allocate {} bytes for the case's tensors", needed));
  }
  std::vector<std::byte*> places;
  places.reserve(offsets.size());
  for (std::size_t i = 0; i < offsets.size(); ++i)
    places.push_back(call.tensors[i].returned ? nullptr
                                              : static_cast<std::byte*>(block_) + offsets[i]);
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
