// An operator's scratch memory: exactly as large as it asked for, dirty, and between guard bands.
#pragma once

#include <vector>

#include "paths/aclnn/acl_runtime.h"

namespace opgate {

class Workspace {
 public:
  // Throws OutOfMemory.
  Workspace(AclRuntime& runtime, uint64_t bytes);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() { runtime_.release(block_); }

  void* data() const;
  uint64_t bytes() const { return bytes_; }
  // Poison changes from one fill to the next. Without it, all is zero.
  void fill(bool poison);
  void check_guards(std::vector<Finding>& findings) const;

 private:
  AclRuntime& runtime_;
  uint64_t bytes_;
  std::byte* block_;
  int fills_ = 0;
};

}  // namespace opgate
