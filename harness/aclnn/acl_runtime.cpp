#include "harness/aclnn/acl_runtime.h"

#include <fmt/format.h>

#include "harness/execution/path.h"

namespace opgate {

AclRuntime::AclRuntime(const std::filesystem::path& file)
    : library_(file),
      destroy_stream_(OPGATE_ACL(*this, aclrtDestroyStream)),
      reset_device_(OPGATE_ACL(*this, aclrtResetDevice)),
      finalize_(OPGATE_ACL(*this, aclFinalize)) {
  const aclError status = OPGATE_ACL(*this, aclInit)(nullptr);
  if (status != ACL_ERROR_REPEAT_INITIALIZE) check(status, "aclInit");
  check(OPGATE_ACL(*this, aclrtSetDevice)(0), "aclrtSetDevice");
  check(OPGATE_ACL(*this, aclrtCreateStream)(&stream_), "aclrtCreateStream");
}

AclRuntime::~AclRuntime() {
  destroy_stream_(stream_);
  reset_device_(0);
  finalize_();
}

void AclRuntime::check(int status, std::string_view function) const {
  if (status != 0) fail(fmt::format("{} returned {}", function, status));
}

void AclRuntime::fail(const std::string& what) const {
  const auto recent =
      reinterpret_cast<decltype(&aclGetRecentErrMsg)>(library_.find("aclGetRecentErrMsg"));
  const char* message = recent != nullptr ? recent() : nullptr;
  throw ExecutionError(message != nullptr ? fmt::format("{} ({})", what, message) : what);
}

void* AclRuntime::address(const char* name) const {
  void* found = library_.find(name);
  if (found == nullptr)
    throw std::runtime_error(fmt::format("{} does not provide {}", library_.file().string(), name));
  return found;
}

}  // namespace opgate
