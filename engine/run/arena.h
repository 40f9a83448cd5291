// One block that holds the tensors of case after case. Fresh pages cost more than filling them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "core/call.h"
#include "core/text.h"

namespace opgate {

// The bytes on each side of a tensor's storage. One step too far on its first axis stays inside.
struct Guards {
  int64_t before, after;
};
Guards guards_of(const Tensor& tensor);
// Those of the rows that the callee sees before the storage.
int64_t lead_elements(const Tensor& tensor);
// The memory that a call really takes, guards included.
int64_t touched_bytes(const Call& call);

class Arena {
 public:
  struct Memory {
    std::function<void*(std::size_t)> allocate;  // null when there is no room
    std::function<void(void*)> release;
  };
  static Memory host_memory();

  explicit Arena(Memory memory) : memory_(std::move(memory)) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  // Where each tensor's storage starts; null for a returned tensor. Earlier places are void.
  std::vector<std::byte*> place(const Call& call);
  // The block is kept between cases if their tensors take at most this much.
  void keep(int64_t bytes) { kept_bytes_ = bytes; }
  // Gives back a block that is larger than is kept.
  void trim();

 private:
  void release();

  Memory memory_;
  int64_t kept_bytes_ = 0;
  void* block_ = nullptr;
  int64_t block_bytes_ = 0;
};

}  // namespace opgate
