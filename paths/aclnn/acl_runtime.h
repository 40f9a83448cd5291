// The ACL functions of a stack that was loaded at run time, with a device and a stream set up.
#pragma once

#include <mutex>
#include <span>
#include <string>
#include <string_view>

#include "acl/acl.h"
#include "aclnn/acl_meta.h"
#include "engine/run/path.h"
#include "paths/aclnn/library_stack.h"

// The function of that name in a runtime, with the type that our headers give it.
#define OPGATE_ACL(runtime, name) (runtime).function<decltype(&(name))>(#name)
// The same, or null where the runtime lacks it.
#define OPGATE_OPTIONAL_ACL(runtime, name) \
  reinterpret_cast<decltype(&(name))>((runtime).stack().find(#name))

namespace opgate {

// Only the copies may be called from several threads.
class AclRuntime {
 public:
  AclRuntime(const std::vector<std::string>& files, const std::string& backend, int device);
  AclRuntime(const AclRuntime&) = delete;
  AclRuntime& operator=(const AclRuntime&) = delete;
  ~AclRuntime();

  const LibraryStack& stack() const { return stack_; }
  aclrtStream stream() const { return stream_; }
  Device device() const;
  // It is ours, and its memory is the host's.
  bool is_on_host() const { return is_on_host_; }
  // The host may use that memory too, unlike a simulated device's.
  bool is_addressable() const { return is_addressable_; }
  // Empty for a foreign runtime.
  std::vector<std::pair<std::string, std::string>> backends() const;

  // Throws if the stack has none.
  template <class Function>
  Function function(const char* name) const {
    return reinterpret_cast<Function>(address(name));
  }

  // Null when there is no room.
  void* allocate(std::size_t bytes) const;
  void release(void* memory) const { free_(memory); }
  void write(std::byte* device, std::span<const std::byte> bytes);
  void read(const std::byte* device, std::span<std::byte> bytes);

  // The text, with the library's own message if it has one.
  std::string explained(const std::string& what) const;
  // Throws ExecutionError for a status other than 0.
  void check(int status, std::string_view function) const;

 private:
  void* address(const char* name) const;
  void copy(void* to, const void* from, std::size_t bytes, aclrtMemcpyKind kind);

  LibraryStack stack_;
  int device_;
  aclrtStream stream_ = nullptr;
  aclrtContext context_ = nullptr;
  std::mutex mutex_;
  bool is_ours_ = false;  // then it is thread-safe
  bool is_on_host_ = false, is_addressable_ = false;
  // Found at the start, so that copies are quick and the destructor cannot fail.
  decltype(&aclrtMemcpy) copy_ = nullptr;
  decltype(&aclrtFree) free_ = nullptr;
  decltype(&aclrtDestroyStream) destroy_stream_ = nullptr;
  decltype(&aclrtResetDevice) reset_device_ = nullptr;
  decltype(&aclFinalize) finalize_ = nullptr;
};

}  // namespace opgate
