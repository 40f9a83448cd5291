#include "paths/aclnn/acl_runtime.h"

#include <fmt/ranges.h>

#include <array>
#include <utility>

#include "core/status.h"
#include "opgate_ext.h"

namespace opgate {
namespace {

// All that a stack must have, besides its operators.
constexpr std::array kRequired{"aclInit",
                               "aclFinalize",
                               "aclrtSetDevice",
                               "aclrtResetDevice",
                               "aclrtCreateStream",
                               "aclrtSynchronizeStream",
                               "aclrtDestroyStream",
                               "aclrtMalloc",
                               "aclrtFree",
                               "aclrtMemcpy",
                               "aclCreateTensor",
                               "aclDestroyTensor"};

// A device is selected per thread. This is the runtime that the thread last selected one of.
thread_local const AclRuntime* selected = nullptr;

}  // namespace

AclRuntime::AclRuntime(const std::vector<std::string>& files, const std::string& backend,
                       int device)
    : stack_(files), device_(device) {
  std::vector<const char*> missing(kRequired.begin(), kRequired.end());
  std::erase_if(missing, [&](const char* name) { return stack_.find(name) != nullptr; });
  if (!missing.empty())
    throw std::runtime_error(
        fmt::format("no file provides {}, in or behind {}; name the runtime with --lib too",
                    fmt::join(missing, ", "), stack_.file_names()));
  copy_ = OPGATE_ACL(*this, aclrtMemcpy);
  free_ = OPGATE_ACL(*this, aclrtFree);
  destroy_stream_ = OPGATE_ACL(*this, aclrtDestroyStream);
  reset_device_ = OPGATE_ACL(*this, aclrtResetDevice);
  finalize_ = OPGATE_ACL(*this, aclFinalize);
  is_ours_ = stack_.is_ours(address("aclrtMemcpy"));

  if (is_ours_)
    check(OPGATE_ACL(*this, opgateSetBackend)(
              backend.empty() ? OPGATE_ACL(*this, opgateGetBackendName)(0) : backend.c_str()),
          "opgateSetBackend");
  const aclError status = OPGATE_ACL(*this, aclInit)(nullptr);
  if (status != ACL_ERROR_REPEAT_INITIALIZE) check(status, "aclInit");
  check(OPGATE_ACL(*this, aclrtSetDevice)(device_), fmt::format("aclrtSetDevice({})", device_));
  check(OPGATE_ACL(*this, aclrtCreateStream)(&stream_), "aclrtCreateStream");
  const auto get_context = OPGATE_OPTIONAL_ACL(*this, aclrtGetCurrentContext);
  if (get_context == nullptr || stack_.find("aclrtSetCurrentContext") == nullptr ||
      get_context(&context_) != 0)
    context_ = nullptr;
  selected = this;
  is_on_host_ = is_ours_ && this->device().name != "cuda";
  is_addressable_ = is_ours_ && this->device().name.starts_with("cpu");
}

AclRuntime::~AclRuntime() {
  destroy_stream_(stream_);
  reset_device_(device_);
  finalize_();
}

Device AclRuntime::device() const {
  const auto soc_name = OPGATE_OPTIONAL_ACL(*this, aclrtGetSocName);
  const char* name = soc_name != nullptr ? soc_name() : nullptr;
  Device device{name != nullptr && *name != '\0' ? name : "foreign"};

  constexpr int kHighBandwidthMemory = 1;
  const auto memory_info = reinterpret_cast<aclError (*)(int, std::size_t*, std::size_t*)>(
      stack_.find("aclrtGetMemInfo"));
  std::size_t free = 0;
  std::size_t total = 0;
  if (memory_info != nullptr && memory_info(kHighBandwidthMemory, &free, &total) == 0)
    device.free_bytes = static_cast<int64_t>(free);
  if (is_ours_ && OPGATE_ACL(*this, opgateGetFreeDeviceMemory)(&free) == 0)
    device.free_bytes = static_cast<int64_t>(free);

  const auto device_count = OPGATE_OPTIONAL_ACL(*this, aclrtGetDeviceCount);
  if (uint32_t count = 0; device_count != nullptr && device_count(&count) == 0)
    device.count = static_cast<int>(count);
  return device;
}

std::vector<std::pair<std::string, std::string>> AclRuntime::backends() const {
  std::vector<std::pair<std::string, std::string>> found;
  if (!is_ours_) return found;
  const char* absence = nullptr;
  while (const char* name = OPGATE_ACL(*this, opgateGetTargetName)(found.size(), &absence)) {
    if (std::string_view(name).starts_with("cpu-") && !stack_.is_all_ours())
      absence = kOnlyOurKernels;
    found.emplace_back(name, absence != nullptr ? absence : "");
  }
  return found;
}

void* AclRuntime::allocate(std::size_t bytes) const {
  void* memory = nullptr;
  return OPGATE_ACL(*this, aclrtMalloc)(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST) == ACL_SUCCESS
             ? memory
             : nullptr;
}

void AclRuntime::write(std::byte* device, std::span<const std::byte> bytes) {
  copy(device, bytes.data(), bytes.size(), ACL_MEMCPY_HOST_TO_DEVICE);
}

void AclRuntime::read(const std::byte* device, std::span<std::byte> bytes) {
  copy(bytes.data(), device, bytes.size(), ACL_MEMCPY_DEVICE_TO_HOST);
}

void AclRuntime::copy(void* to, const void* from, std::size_t bytes, aclrtMemcpyKind kind) {
  if (bytes == 0) return;
  std::unique_lock lock(mutex_, std::defer_lock);
  if (!is_ours_) lock.lock();
  if (std::exchange(selected, this) != this)
    check(context_ != nullptr ? OPGATE_ACL(*this, aclrtSetCurrentContext)(context_)
                              : OPGATE_ACL(*this, aclrtSetDevice)(device_),
          "selecting the device for a thread");
  check(copy_(to, bytes, from, bytes, kind), "aclrtMemcpy");
}

std::string AclRuntime::explained(const std::string& what) const {
  const auto recent = OPGATE_OPTIONAL_ACL(*this, aclGetRecentErrMsg);
  const char* message = recent != nullptr ? recent() : nullptr;
  return message != nullptr && *message != '\0' ? fmt::format("{}: {}", what, message) : what;
}

void AclRuntime::check(int status, std::string_view function) const {
  if (status != 0)
    throw ExecutionError(explained(fmt::format("{} returned {}", function, status_text(status))));
}

void* AclRuntime::address(const char* name) const {
  void* found = stack_.find(name);
  if (found == nullptr)
    throw std::runtime_error(
        fmt::format("no file provides {}, in or behind {}", name, stack_.file_names()));
  return found;
}

}  // namespace opgate
