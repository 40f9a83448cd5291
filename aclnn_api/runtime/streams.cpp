// The C functions for streams and events.
#include <memory>

#include "aclnn_api/runtime/context.h"
#include "aclnn_api/runtime/cpu/thread_pool.h"
#include "aclnn_api/runtime/handles.h"
#include "opgate_ext.h"

namespace opgate::acl {
namespace {

std::shared_ptr<Event> get_event(aclrtEvent event, const char* argument) {
  require_pointer(event, argument, ACL_ERROR_INVALID_PARAM);
  return Handles<Event>::get(event, argument);
}

aclError queue_event(const char* function, aclrtStream stream, aclrtEvent event,
                     void (Stream::*action)(Event&)) {
  return runtime_call(function, [&] {
    const auto marker = get_event(event, "event");
    const auto queue = resolve_stream(stream);
    if (marker->kind() != queue->backend().kind()) {
      refuse(ACL_ERROR_INVALID_PARAM, "event and stream belong to different back ends");
    }
    ((*queue).*action)(*marker);
  });
}

aclError create_event(const char* function, aclrtEvent* event, uint32_t flag) {
  return runtime_call(function, [&] {
    require_pointer(event, "event", ACL_ERROR_INVALID_PARAM);
    if ((flag & ~(ACL_EVENT_SYNC | ACL_EVENT_TIME_LINE)) != 0) {
      refuse(ACL_ERROR_INVALID_PARAM, "flag is ", flag,
             "; it may combine only ACL_EVENT_SYNC and ACL_EVENT_TIME_LINE");
    }
    const auto context = current_context();
    *event = Handles<Event>::add(context->backend->create_event(context->device));
  });
}

std::shared_ptr<Event> completed_event(aclrtEvent handle, const char* argument) {
  auto event = get_event(handle, argument);
  if (!event->is_complete()) {
    refuse(ACL_ERROR_RT_PARAM_INVALID, argument, " has not completed; record and synchronise it");
  }
  return event;
}

}  // namespace

extern "C" {

aclError aclrtCreateStream(aclrtStream* stream) {
  return runtime_call(__func__, [&] {
    require_pointer(stream, "stream", ACL_ERROR_INVALID_PARAM);
    const auto context = current_context();
    *stream = Handles<Stream>::add(context->backend->create_stream(context->device));
  });
}

aclError opgateWrapStream(void* nativeStream, aclrtStream* stream) {
  return runtime_call(__func__, [&] {
    require_pointer(stream, "stream", ACL_ERROR_INVALID_PARAM);
    *stream = Handles<Stream>::add(thread_backend().wrap_stream(nativeStream, std::nullopt));
  });
}

aclError opgateWrapDeviceStream(const char* backend, int32_t deviceId, void* nativeStream,
                                aclrtStream* stream) {
  return runtime_call(__func__, [&] {
    require_pointer(backend, "backend", ACL_ERROR_INVALID_PARAM);
    require_pointer(stream, "stream", ACL_ERROR_INVALID_PARAM);
    Backend& owner = backend_named(backend, "backend");
    require_device(owner, deviceId);
    *stream = Handles<Stream>::add(owner.wrap_stream(nativeStream, deviceId));
  });
}

aclError opgateGetNativeStream(aclrtStream stream, void** nativeStream) {
  return runtime_call(__func__, [&] {
    require_pointer(nativeStream, "nativeStream", ACL_ERROR_INVALID_PARAM);
    *nativeStream = resolve_stream(stream)->native();
  });
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
  return runtime_call(__func__, [&] {
    const auto queue = resolve_stream(stream);
    queue->drain();
    queue->report_fault(Stream::Audience::stream);
  });
}

aclError aclrtDestroyStream(aclrtStream stream) {
  return runtime_call(__func__, [&] {
    require_pointer(stream, "stream", ACL_ERROR_INVALID_PARAM);
    Handles<Stream>::get(stream, "stream")->drain();
    Handles<Stream>::take(stream, "stream")->report_fault(Stream::Audience::device);
  });
}

aclError opgateSetStreamThreadCount(aclrtStream stream, uint32_t count) {
  return runtime_call(__func__, [&] {
    if (count < 1 || count > kMaxThreads) {
      refuse(ACL_ERROR_INVALID_PARAM, "count is ", count, "; it must be from 1 to ", kMaxThreads);
    }
    resolve_stream(stream)->set_host_threads(static_cast<int>(count));
  });
}

aclError opgateLaunchHostFunc(aclrtStream stream, void (*function)(void*), void* userData) {
  return runtime_call(__func__, [&] {
    require_pointer(function, "function", ACL_ERROR_INVALID_PARAM);
    resolve_stream(stream)->call(function, userData);
  });
}

aclError opgateBeginCapture(aclrtStream stream) {
  return runtime_call(__func__, [&] { resolve_stream(stream)->begin_capture(); });
}

aclError opgateEndCapture(aclrtStream stream, opgateCapture* capture) {
  return runtime_call(__func__, [&] {
    require_pointer(capture, "capture", ACL_ERROR_INVALID_PARAM);
    *capture = Handles<CapturedWork>::add(resolve_stream(stream)->end_capture());
  });
}

aclError opgateReplayCapture(opgateCapture capture) {
  return runtime_call(__func__, [&] { Handles<CapturedWork>::get(capture, "capture")->replay(); });
}

aclError opgateDestroyCapture(opgateCapture capture) {
  return runtime_call(__func__, [&] { Handles<CapturedWork>::take(capture, "capture"); });
}

aclError aclrtCreateEvent(aclrtEvent* event) { return create_event(__func__, event, 0); }

aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t flag) {
  return create_event(__func__, event, flag);
}

aclError aclrtDestroyEvent(aclrtEvent event) {
  return runtime_call(__func__, [&] {
    require_pointer(event, "event", ACL_ERROR_INVALID_PARAM);
    Handles<Event>::take(event, "event");
  });
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
  return queue_event(__func__, stream, event, &Stream::record);
}

aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream) {
  return queue_event(__func__, stream, event, &Stream::reset);
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
  return queue_event(__func__, stream, event, &Stream::wait);
}

aclError aclrtSynchronizeEvent(aclrtEvent event) {
  return runtime_call(__func__, [&] { get_event(event, "event")->synchronize(); });
}

aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status) {
  return runtime_call(__func__, [&] {
    require_pointer(status, "status", ACL_ERROR_INVALID_PARAM);
    *status = get_event(event, "event")->is_complete() ? ACL_EVENT_RECORDED_STATUS_COMPLETE
                                                       : ACL_EVENT_RECORDED_STATUS_NOT_READY;
  });
}

aclError aclrtEventElapsedTime(float* ms, aclrtEvent startEvent, aclrtEvent endEvent) {
  return runtime_call(__func__, [&] {
    require_pointer(ms, "ms", ACL_ERROR_INVALID_PARAM);
    const auto start = completed_event(startEvent, "startEvent");
    const auto end = completed_event(endEvent, "endEvent");
    if (start->kind() != end->kind()) {
      refuse(ACL_ERROR_INVALID_PARAM, "startEvent and endEvent belong to different back ends");
    }
    *ms = end->milliseconds_since(*start);
  });
}

}  // extern "C"
}  // namespace opgate::acl
