// Initialisation, devices and contexts.
#include "aclnn_api/runtime/context.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <utility>

#include "acl/acl.h"
#include "aclnn/aclnn_base.h"
#include "aclnn_api/runtime/handles.h"
#include "opgate_ext.h"

namespace opgate::acl {
namespace {

enum class Lifecycle : std::uint8_t { fresh, initialised, finalised };
std::atomic<Lifecycle> lifecycle{Lifecycle::fresh};

thread_local aclrtContext current = nullptr;

// The contexts that aclrtSetDevice brings: one per device, shared by all threads.
struct DefaultContexts {
  struct Entry {
    aclrtContext context = nullptr;
    int references = 0;
  };
  std::mutex mutex;
  std::map<std::pair<Backend*, int>, Entry> entries;
};

DefaultContexts& defaults() {
  static auto* const instance = new DefaultContexts;
  return *instance;
}

std::pair<Backend*, int> checked_device(int32_t device) {
  Backend& backend = thread_backend();
  require_device(backend, device);
  return {&backend, device};
}

aclrtContext create_context(int32_t device) {
  Backend* backend = checked_device(device).first;
  backend->select(device);
  return Handles<Context>::add(
      std::make_shared<Context>(Context{backend, device, backend->create_stream(device)}));
}

// After its own context goes, a thread falls back on the device's default one, if that is set.
void fall_back_on_default(const Context& gone) {
  const std::scoped_lock lock(defaults().mutex);
  const auto entry = defaults().entries.find({gone.backend, gone.device});
  if (current == nullptr && entry != defaults().entries.end()) current = entry->second.context;
}

void destroy_context(aclrtContext context) {
  const auto gone = Handles<Context>::take(context, "context");
  if (current == context) current = nullptr;
  fall_back_on_default(*gone);
  gone->default_stream->drain();
  gone->default_stream->report_fault(Stream::Audience::device);
}

bool is_default(aclrtContext context) {
  const std::scoped_lock lock(defaults().mutex);
  return std::ranges::any_of(defaults().entries,
                             [&](const auto& entry) { return entry.second.context == context; });
}

}  // namespace

std::shared_ptr<Context> current_context() {
  auto context = Handles<Context>::find(current);
  if (!context) {
    refuse(ACL_ERROR_RT_CONTEXT_NULL,
           "this thread has no context; call aclrtSetDevice or aclrtSetCurrentContext first");
  }
  return context;
}

std::shared_ptr<Stream> resolve_stream(aclrtStream stream) {
  return stream == nullptr ? current_context()->default_stream
                           : Handles<Stream>::get(stream, "stream");
}

extern "C" {

aclError aclInit(const char* /*configPath*/) {
  return runtime_call(__func__, [] {
    if (lifecycle.exchange(Lifecycle::initialised) == Lifecycle::initialised) {
      refuse(ACL_ERROR_REPEAT_INITIALIZE, "the runtime is already initialised");
    }
  });
}

aclError aclFinalize() {
  return runtime_call(__func__, [] {
    Lifecycle state = Lifecycle::initialised;
    if (lifecycle.compare_exchange_strong(state, Lifecycle::finalised)) return;
    if (state == Lifecycle::fresh) refuse(ACL_ERROR_UNINITIALIZE, "aclInit was never called");
    refuse(ACL_ERROR_REPEAT_FINALIZE, "the runtime is already finalised");
  });
}

aclnnStatus aclnnInit(const char* /*configPath*/) { return ACLNN_SUCCESS; }
aclnnStatus aclnnFinalize() { return ACLNN_SUCCESS; }

aclError aclrtSetDevice(int32_t deviceId) {
  return runtime_call(__func__, [&] {
    const auto key = checked_device(deviceId);
    key.first->select(deviceId);
    const std::scoped_lock lock(defaults().mutex);
    auto entry = defaults().entries.find(key);
    if (entry == defaults().entries.end()) {
      entry = defaults().entries.insert({key, {create_context(deviceId), 0}}).first;
    }
    ++entry->second.references;
    current = entry->second.context;
  });
}

aclError aclrtResetDevice(int32_t deviceId) {
  return runtime_call(__func__, [&] {
    const auto key = checked_device(deviceId);
    std::unique_lock lock(defaults().mutex);
    const auto entry = defaults().entries.find(key);
    // A program that only created its own context still ends with a reset.
    if (entry == defaults().entries.end() || --entry->second.references > 0) return;
    aclrtContext context = entry->second.context;
    defaults().entries.erase(entry);
    lock.unlock();
    destroy_context(context);
  });
}

aclError aclrtGetDevice(int32_t* deviceId) {
  return runtime_call(__func__, [&] {
    require_pointer(deviceId, "deviceId", ACL_ERROR_INVALID_PARAM);
    *deviceId = current_context()->device;
  });
}

const char* opgateGetHardwareName() {
  thread_local std::string name;
  const int status = runtime_call(__func__, [] {
    const auto context = current_context();
    name = context->backend->hardware(context->device);
  });
  return status == 0 ? name.c_str() : nullptr;
}

aclError aclrtGetDeviceCount(uint32_t* count) {
  return runtime_call(__func__, [&] {
    require_pointer(count, "count", ACL_ERROR_INVALID_PARAM);
    *count = static_cast<uint32_t>(thread_backend().device_count());
  });
}

aclError aclrtSynchronizeDevice() {
  return runtime_call(__func__, [] {
    const auto context = current_context();
    auto streams = Handles<Stream>::all();
    for (const auto& other : Handles<Context>::all()) streams.push_back(other->default_stream);
    std::erase_if(streams, [&](const auto& stream) {
      return stream->backend().kind() != context->backend->kind() ||
             stream->device() != context->device;
    });
    for (const auto& stream : streams) stream->drain();
    for (const auto& stream : streams) stream->report_fault(Stream::Audience::device);
  });
}

aclError aclrtCreateContext(aclrtContext* context, int32_t deviceId) {
  return runtime_call(__func__, [&] {
    require_pointer(context, "context", ACL_ERROR_INVALID_PARAM);
    current = *context = create_context(deviceId);
  });
}

aclError aclrtDestroyContext(aclrtContext context) {
  return runtime_call(__func__, [&] {
    require_pointer(context, "context", ACL_ERROR_INVALID_PARAM);
    if (is_default(context)) {
      refuse(ACL_ERROR_INVALID_PARAM, "context is ", context,
             ", a device's default one; only aclrtResetDevice releases that");
    }
    destroy_context(context);
  });
}

aclError aclrtSetCurrentContext(aclrtContext context) {
  return runtime_call(__func__, [&] {
    require_pointer(context, "context", ACL_ERROR_INVALID_PARAM);
    const auto chosen = Handles<Context>::get(context, "context");
    chosen->backend->select(chosen->device);
    current = context;
  });
}

aclError aclrtGetCurrentContext(aclrtContext* context) {
  return runtime_call(__func__, [&] {
    require_pointer(context, "context", ACL_ERROR_INVALID_PARAM);
    current_context();
    *context = current;
  });
}

}  // extern "C"
}  // namespace opgate::acl
