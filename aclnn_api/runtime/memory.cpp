// The C functions that allocate, copy and fill memory.
#include <cstdint>
#include <map>
#include <mutex>

#include "acl/acl_rt.h"
#include "aclnn_api/runtime/context.h"
#include "aclnn_api/runtime/refusal.h"
#include "opgate_ext.h"

namespace opgate::acl {
namespace {

struct Allocation {
  Backend* backend;
  MemoryKind kind;
  std::size_t bytes;
};

struct Allocations {
  std::mutex mutex;
  std::map<std::uintptr_t, Allocation> by_address;
};

Allocations& allocations() {
  static auto* const instance = new Allocations;
  return *instance;
}

void allocate(void** result, const char* argument, std::size_t bytes, MemoryKind kind,
              bool huge_pages) {
  require_pointer(result, argument, ACL_ERROR_INVALID_PARAM);
  if (bytes == 0) refuse(ACL_ERROR_INVALID_PARAM, "size is 0; it must be at least 1");
  const auto context = current_context();
  void* memory = context->backend->allocate(context->device, kind, bytes, huge_pages);
  if (memory == nullptr) {
    refuse(ACL_ERROR_RT_MEMORY_ALLOCATION, "size is ", bytes, "; that much memory is not free");
  }
  const std::scoped_lock lock(allocations().mutex);
  allocations().by_address[reinterpret_cast<std::uintptr_t>(memory)] = {context->backend, kind,
                                                                        bytes};
  *result = memory;
}

void release(void* memory, const char* argument, MemoryKind kind, const char* allocator) {
  require_pointer(memory, argument, ACL_ERROR_INVALID_PARAM);
  std::unique_lock lock(allocations().mutex);
  const auto entry = allocations().by_address.find(reinterpret_cast<std::uintptr_t>(memory));
  if (entry == allocations().by_address.end() || entry->second.kind != kind) {
    refuse(ACL_ERROR_INVALID_PARAM, argument, " is ", memory, ", which is not a live result of ",
           allocator);
  }
  const Allocation allocation = entry->second;
  allocations().by_address.erase(entry);
  lock.unlock();
  allocation.backend->release(memory, kind, allocation.bytes);
}

// Null for memory that is not ours.
Backend* owner_of(const void* pointer) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  const std::scoped_lock lock(allocations().mutex);
  auto entry = allocations().by_address.upper_bound(address);
  if (entry == allocations().by_address.begin()) return nullptr;
  --entry;
  return address - entry->first < entry->second.bytes ? entry->second.backend : nullptr;
}

bool is_pageable(const void* pointer) { return owner_of(pointer) == nullptr; }

// Its device memory may be another allocator's.
bool is_gpu(const Stream& stream) { return stream.backend().kind() == BackendKind::cuda; }

// The memory decides, so that any thread can reach it, whatever back end the thread has.
Backend& backend_for(const void* to, const void* from) {
  Backend* owner = owner_of(to);
  if (owner == nullptr || owner->kind() == BackendKind::cpu) {
    if (Backend* other = owner_of(from)) owner = other;
  }
  return owner != nullptr ? *owner : thread_backend();
}

// False when there is nothing to write.
bool check_destination(const void* to, const char* argument, std::size_t room,
                       const char* room_argument, std::size_t count) {
  if (count == 0) return false;
  require_pointer(to, argument, ACL_ERROR_INVALID_PARAM);
  if (count > room) {
    refuse(ACL_ERROR_INVALID_PARAM, "count is ", count, "; it must not exceed ", room_argument,
           ", which is ", room);
  }
  return true;
}

bool check_copy(const void* to, std::size_t room, const void* from, std::size_t count, int kind) {
  if (kind < ACL_MEMCPY_HOST_TO_HOST || kind > ACL_MEMCPY_INTER_DEVICE_TO_DEVICE) {
    refuse(ACL_ERROR_INVALID_PARAM, "kind is ", kind, "; it must be an aclrtMemcpyKind, 0 to 7");
  }
  if (!check_destination(to, "dst", room, "destMax", count)) return false;
  require_pointer(from, "src", ACL_ERROR_INVALID_PARAM);
  return true;
}

}  // namespace

extern "C" {

aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy policy) {
  return runtime_call(__func__, [&] {
    if (policy < ACL_MEM_MALLOC_HUGE_FIRST || policy > ACL_MEM_MALLOC_HUGE1G_ONLY_P2P) {
      refuse(ACL_ERROR_INVALID_PARAM, "policy is ", static_cast<int>(policy),
             "; it must be an aclrtMemMallocPolicy, 0 to 7");
    }
    const bool normal =
        policy == ACL_MEM_MALLOC_NORMAL_ONLY || policy == ACL_MEM_MALLOC_NORMAL_ONLY_P2P;
    allocate(devPtr, "devPtr", size, MemoryKind::device, !normal);
  });
}

aclError aclrtMallocHost(void** hostPtr, size_t size) {
  return runtime_call(__func__,
                      [&] { allocate(hostPtr, "hostPtr", size, MemoryKind::pinned_host, false); });
}

aclError aclrtFree(void* devPtr) {
  return runtime_call(__func__,
                      [&] { release(devPtr, "devPtr", MemoryKind::device, "aclrtMalloc"); });
}

aclError aclrtFreeHost(void* hostPtr) {
  return runtime_call(
      __func__, [&] { release(hostPtr, "hostPtr", MemoryKind::pinned_host, "aclrtMallocHost"); });
}

aclError opgateGetFreeDeviceMemory(size_t* bytes) {
  return runtime_call(__func__, [&] {
    require_pointer(bytes, "bytes", ACL_ERROR_INVALID_PARAM);
    const auto context = current_context();
    *bytes = context->backend->free_bytes(context->device);
  });
}

aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count,
                     aclrtMemcpyKind kind) {
  return runtime_call(__func__, [&] {
    if (check_copy(dst, destMax, src, count, kind)) backend_for(dst, src).copy(dst, src, count);
  });
}

aclError aclrtMemcpyAsync(void* dst, size_t destMax, const void* src, size_t count,
                          aclrtMemcpyKind kind, aclrtStream stream) {
  return runtime_call(__func__, [&] {
    const auto queue = resolve_stream(stream);
    if (!check_copy(dst, destMax, src, count, kind)) return;
    queue->copy(dst, src, count);
    const bool stays_on_gpu = is_gpu(*queue) && kind == ACL_MEMCPY_DEVICE_TO_DEVICE;
    if (!stays_on_gpu && (is_pageable(dst) || is_pageable(src))) queue->drain();
  });
}

aclError aclrtMemset(void* devPtr, size_t maxCount, int32_t value, size_t count) {
  return runtime_call(__func__, [&] {
    if (check_destination(devPtr, "devPtr", maxCount, "maxCount", count)) {
      backend_for(devPtr, nullptr).fill(devPtr, value, count);
    }
  });
}

aclError aclrtMemsetAsync(void* devPtr, size_t maxCount, int32_t value, size_t count,
                          aclrtStream stream) {
  return runtime_call(__func__, [&] {
    const auto queue = resolve_stream(stream);
    if (!check_destination(devPtr, "devPtr", maxCount, "maxCount", count)) return;
    queue->fill(devPtr, value, count);
    if (!is_gpu(*queue) && is_pageable(devPtr)) queue->drain();
  });
}

}  // extern "C"
}  // namespace opgate::acl
