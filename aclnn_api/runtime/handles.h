// The opaque handles of the C API. A handle is a serial number, never an address and never
// reused, so a stale, foreign or mistyped one is refused instead of followed.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "aclnn_api/runtime/refusal.h"

namespace opgate::acl {

inline void* next_handle() {
  static std::atomic<std::uintptr_t> serial{0};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): nothing follows it
  return reinterpret_cast<void*>((serial.fetch_add(1, std::memory_order_relaxed) + 1) * 16);
}

// Object names its kind in `kKind`, and in `kStaleStatus` the status for a bad handle.
template <class Object>
class Handles {
 public:
  template <class Handle = void>
  static Handle* add(std::shared_ptr<Object> object) {
    void* handle = next_handle();
    const std::scoped_lock lock(table().mutex);
    table().objects.emplace(handle, std::move(object));
    return static_cast<Handle*>(handle);
  }

  static std::shared_ptr<Object> find(const void* handle) {
    const std::scoped_lock lock(table().mutex);
    const auto entry = table().objects.find(handle);
    return entry == table().objects.end() ? nullptr : entry->second;
  }

  // Null if the handle is not live.
  static std::shared_ptr<Object> erase(const void* handle) {
    const std::scoped_lock lock(table().mutex);
    auto node = table().objects.extract(handle);
    return node.empty() ? nullptr : std::move(node.mapped());
  }

  static std::shared_ptr<Object> get(const void* handle, const char* argument) {
    return live(find(handle), handle, argument);
  }

  static std::shared_ptr<Object> take(const void* handle, const char* argument) {
    return live(erase(handle), handle, argument);
  }

  static std::vector<std::shared_ptr<Object>> all() {
    const std::scoped_lock lock(table().mutex);
    std::vector<std::shared_ptr<Object>> objects;
    objects.reserve(table().objects.size());
    for (const auto& entry : table().objects) objects.push_back(entry.second);
    return objects;
  }

 private:
  struct Table {
    std::mutex mutex;
    std::unordered_map<const void*, std::shared_ptr<Object>> objects;
  };

  // Never destroyed: callers may use the API from their own static destructors.
  static Table& table() {
    static auto* const instance = new Table;
    return *instance;
  }

  static std::shared_ptr<Object> live(std::shared_ptr<Object> object, const void* handle,
                                      const char* argument) {
    if (object) return object;
    require_pointer(handle, argument, Object::kStaleStatus);
    refuse(Object::kStaleStatus, argument, " is ", handle, ", which is not a live ", Object::kKind);
  }
};

}  // namespace opgate::acl
