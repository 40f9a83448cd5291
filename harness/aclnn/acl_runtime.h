// The ACL functions of a library that was loaded at run time, with a device and a stream set up.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "acl/acl.h"
#include "aclnn/acl_meta.h"
#include "core/library.h"

// The function of that name in a runtime, with the type that our headers give it.
#define OPGATE_ACL(runtime, name) (runtime).function<decltype(&(name))>(#name)

namespace opgate {

class AclRuntime {
 public:
  explicit AclRuntime(const std::filesystem::path& file);
  AclRuntime(const AclRuntime&) = delete;
  AclRuntime& operator=(const AclRuntime&) = delete;
  ~AclRuntime();

  const Library& library() const { return library_; }
  aclrtStream stream() const { return stream_; }

  // From the library, or from a runtime that it links. Throws if there is none.
  template <class Function>
  Function function(const char* name) const {
    return reinterpret_cast<Function>(address(name));
  }

  // Throws ExecutionError for a status other than 0, with the library's own message.
  void check(int status, std::string_view function) const;
  [[noreturn]] void fail(const std::string& what) const;

 private:
  void* address(const char* name) const;

  Library library_;
  aclrtStream stream_ = nullptr;
  // Found at the start, so that the destructor cannot fail.
  decltype(&aclrtDestroyStream) destroy_stream_;
  decltype(&aclrtResetDevice) reset_device_;
  decltype(&aclFinalize) finalize_;
};

}  // namespace opgate
