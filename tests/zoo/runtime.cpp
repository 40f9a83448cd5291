// A strict little ACL runtime. Work waits until its stream is synchronised, and the process aborts
// when two threads call at once, or a thread has selected no device.
//
// ZOO_OPAQUE makes device pointers fault on the host. ZOO_MINIMAL leaves out all that is optional.
#include "runtime.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <utility>
#include <vector>

namespace {

#ifdef ZOO_OPAQUE
constexpr std::uintptr_t kDeviceBit = std::uintptr_t{1} << 62;
#else
constexpr std::uintptr_t kDeviceBit = 0;
#endif

using Stream = std::vector<std::function<void()>>;

thread_local bool has_device = false;
std::atomic<bool> busy{false};
bool faulted = false;

std::map<std::uintptr_t, std::size_t>& allocations() {
  static std::map<std::uintptr_t, std::size_t> sizes;
  return sizes;
}

struct Entry {
  Entry() {
    if (!busy.exchange(true) && has_device) return;
    std::fputs("zoo: a concurrent call, or a thread without a device\n", stderr);
    std::abort();
  }
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() { busy = false; }
};

std::uintptr_t number_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }
// NOLINTNEXTLINE(performance-no-int-to-ptr): device addresses are made up
void* pointer_to(std::uintptr_t number) { return reinterpret_cast<void*>(number); }

bool is_on_device(const void* pointer, std::size_t bytes) {
  auto block = allocations().upper_bound(number_of(pointer));
  if (block == allocations().begin()) return false;
  --block;
  return number_of(pointer) + bytes <= block->first + block->second;
}

// ZOO_MEMORY is the device's size in bytes.
bool has_room(std::size_t bytes) {
  const char* limit = std::getenv("ZOO_MEMORY");
  for (const auto& block : allocations()) bytes += block.second;
  return limit == nullptr || bytes <= std::strtoull(limit, nullptr, 10);
}

}  // namespace

extern "C" {

void* zooHostView(void* devicePointer) {
  return pointer_to(number_of(devicePointer) & ~kDeviceBit);
}

aclError zooEnqueue(aclrtStream stream, void (*function)(void*), void* data) {
  static_cast<Stream*>(stream)->emplace_back([=] { function(data); });
  return ACL_SUCCESS;
}

void zooRaiseFault() { faulted = true; }

aclError aclInit(const char* /*configPath*/) { return ACL_SUCCESS; }
aclError aclFinalize() { return ACL_SUCCESS; }

aclError aclrtSetDevice(int32_t deviceId) {
  has_device = deviceId == 0;
  return has_device ? ACL_SUCCESS : ACL_ERROR_RT_INVALID_DEVICEID;
}

aclError aclrtResetDevice(int32_t /*deviceId*/) {
  has_device = false;
  return ACL_SUCCESS;
}

aclError aclrtCreateStream(aclrtStream* stream) {
  const Entry entry;
  *stream = new Stream;
  return ACL_SUCCESS;
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
  const Entry entry;
  for (const auto& work : std::exchange(*static_cast<Stream*>(stream), {})) work();
  return faulted ? ACL_ERROR_RT_AICORE_EXCEPTION : ACL_SUCCESS;
}

aclError aclrtDestroyStream(aclrtStream stream) {
  delete static_cast<Stream*>(stream);
  return ACL_SUCCESS;
}

aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy /*policy*/) {
  const Entry entry;
  void* memory = nullptr;
  if (size == 0 || !has_room(size) || posix_memalign(&memory, 64, size) != 0)
    return ACL_ERROR_RT_MEMORY_ALLOCATION;
  *devPtr = pointer_to(number_of(memory) | kDeviceBit);
  allocations()[number_of(*devPtr)] = size;
  return ACL_SUCCESS;
}

aclError aclrtFree(void* devPtr) {
  const Entry entry;
  if (allocations().erase(number_of(devPtr)) == 0) return ACL_ERROR_INVALID_PARAM;
  std::free(zooHostView(devPtr));
  return ACL_SUCCESS;
}

aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count,
                     aclrtMemcpyKind kind) {
  const Entry entry;
  if (faulted) return ACL_ERROR_RT_AICORE_EXCEPTION;
  if (count > destMax || is_on_device(dst, count) == (kind == ACL_MEMCPY_DEVICE_TO_HOST) ||
      is_on_device(src, count) == (kind == ACL_MEMCPY_HOST_TO_DEVICE))
    return ACL_ERROR_INVALID_PARAM;
  std::memcpy(zooHostView(dst), zooHostView(const_cast<void*>(src)), count);
  return ACL_SUCCESS;
}

#ifndef ZOO_MINIMAL
const char* aclrtGetSocName() { return "ZooChip"; }

aclError aclrtMemcpyAsync(void* dst, size_t destMax, const void* src, size_t count,
                          aclrtMemcpyKind /*kind*/, aclrtStream stream) {
  const Entry entry;
  if (count > destMax || !is_on_device(dst, count) || !is_on_device(src, count))
    return ACL_ERROR_INVALID_PARAM;
  static_cast<Stream*>(stream)->emplace_back(
      [=] { std::memcpy(zooHostView(dst), zooHostView(const_cast<void*>(src)), count); });
  return ACL_SUCCESS;
}
#endif

}  // extern "C"
