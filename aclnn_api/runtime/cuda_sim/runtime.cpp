// The CUDA runtime calls of our back end, on the streams and events of the CPU's.
#include <cuda_runtime.h>

#include <atomic>
#include <cstdlib>

#include "aclnn_api/runtime/cpu/cpu_backend.h"
#include "aclnn_api/runtime/cpu/cpu_stream.h"
#include "aclnn_api/runtime/cpu/thread_pool.h"
#include "aclnn_api/runtime/cuda_sim/grid.h"

namespace acl = opgate::acl;

using Work = std::function<void(acl::CpuStream&)>;

struct SimulatedGraph {
  std::vector<Work> nodes;
};

struct SimulatedStream {
  std::shared_ptr<acl::Stream> queue;
  int device;
  std::unique_ptr<SimulatedGraph> capture;
};

struct SimulatedEvent {
  std::shared_ptr<acl::Event> marker;
  int device;
};

namespace {

// Two, so that a call on the wrong one shows.
constexpr int kDevices = 2;
constexpr std::size_t kAlignment = 256;

thread_local int current_device = 0;
thread_local std::string latest_error;

cudaError_t failure(cudaError_t error, const std::string& text) {
  latest_error = "cuda-sim: " + text;
  return error;
}

acl::Backend& host() {
  static const auto* const targets = new std::vector(acl::make_cpu_targets());
  return *targets->front().backend;
}

cudaError_t on_stream(cudaStream_t stream, const Work& work) try {
  if (stream != nullptr && stream->capture)
    return failure(cudaErrorNotPermitted, "the stream is capturing");
  thread_local const auto immediate = host().wrap_stream(nullptr, 0);
  work(static_cast<acl::CpuStream&>(stream != nullptr ? *stream->queue : *immediate));
  return cudaSuccess;
} catch (const acl::Refusal& refusal) {
  return failure(refusal.status == ACL_ERROR_RT_FEATURE_NOT_SUPPORT ? cudaErrorNotPermitted
                                                                    : cudaErrorLaunchFailure,
                 refusal.message);
}

// The work must hold all that it needs by value.
cudaError_t run_or_capture(cudaStream_t stream, const Work& work) {
  if (stream == nullptr || !stream->capture) return on_stream(stream, work);
  stream->capture->nodes.push_back(work);
  return cudaSuccess;
}

// Empty within CUDA's limits.
std::string broken_limit(const cudaLaunchConfig_t& config) {
  struct Limit {
    const char* name;
    uint64_t value, least, most;
  };
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  for (const auto& [name, value, least, most] :
       {Limit{"gridDim.x", grid.x, 1, INT32_MAX},
        {"gridDim.y", grid.y, 1, UINT16_MAX},
        {"gridDim.z", grid.z, 1, UINT16_MAX},
        {"blockDim.z", block.z, 1, 64},
        {"the number of threads", uint64_t{block.x} * block.y * block.z, 1, 1024},
        {"the size of shared memory", config.dynamicSmemBytes, 0, opgate::sim::kMostSharedBytes}}) {
    if (value < least || value > most)
      return acl::concat(name, " is ", value, "; it must be from ", least, " to ", most);
  }
  return "";
}

void run_grid(opgate::sim::Grid* const& launched, const acl::CpuLaunch& /*launch*/) {
  const std::unique_ptr<opgate::sim::Grid> grid(launched);
  std::string fault;
  auto body = [&](int /*thread*/) { fault = opgate::sim::run(*grid); };
  acl::run_on_threads(1, body);  // for the default rounding mode
  if (!fault.empty()) acl::refuse(ACL_ERROR_RT_AICORE_EXCEPTION, fault);
}

}  // namespace

cudaError_t opgate::sim::launch(const cudaLaunchConfig_t& config,
                                std::function<void()> thread_body) {
  if (const std::string limit = broken_limit(config); !limit.empty())
    return failure(cudaErrorInvalidConfiguration, limit);
  if (config.stream != nullptr && config.stream->device != current_device)
    return failure(cudaErrorInvalidResourceHandle, "the stream is not of the current device");
  static std::atomic<unsigned> launches{0};
  const char* setting = std::getenv("OPGATE_SIM_ORDER");
  const std::string_view order = setting != nullptr && *setting != '\0' ? setting : "alternate";
  if (order != "forward" && order != "reverse" && order != "alternate")
    return failure(
        cudaErrorInvalidValue,
        acl::concat("OPGATE_SIM_ORDER is '", order, "'; it must be forward, reverse or alternate"));
  const bool reversed = order == "alternate" ? launches++ % 2 == 1 : order == "reverse";
  return run_or_capture(config.stream, [=, body = std::move(thread_body)](acl::CpuStream& queue) {
    queue.launch<&run_grid>(
        new Grid{config.gridDim, config.blockDim, config.dynamicSmemBytes, reversed, body});
  });
}

const char* cudaGetErrorString(cudaError_t /*error*/) { return latest_error.c_str(); }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr /*attribute*/, int /*device*/) {
  *value = 8;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= kDevices) return failure(cudaErrorInvalidDevice, "no such device");
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *free = *total = 0;  // the memory is the host's
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  return bytes < SIZE_MAX / kAlignment && posix_memalign(memory, kAlignment, bytes) == 0
             ? cudaSuccess
             : failure(cudaErrorMemoryAllocation, "out of memory");
}

cudaError_t cudaHostAlloc(void** memory, std::size_t bytes, unsigned /*flags*/) {
  return cudaMalloc(memory, bytes);
}

cudaError_t cudaFree(void* memory) {
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* memory) { return cudaFree(memory); }

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return run_or_capture(stream, [=](acl::Stream& queue) { queue.copy(to, from, bytes); });
}

cudaError_t cudaMemsetAsync(void* to, int byte, std::size_t bytes, cudaStream_t stream) {
  return run_or_capture(stream, [=](acl::Stream& queue) { queue.fill(to, byte, bytes); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new SimulatedStream{host().create_stream(0), current_device};
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return on_stream(stream, [](acl::Stream& queue) {
    queue.drain();
    queue.report_fault(acl::Stream::Audience::stream);
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return on_stream(stream, [&](acl::Stream& queue) { queue.wait(*event->marker); });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, void (*function)(void*), void* user_data) {
  return on_stream(stream, [&](acl::Stream& queue) { queue.call(function, user_data); });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = new SimulatedEvent{host().create_event(0), current_device};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (event->device != (stream != nullptr ? stream->device : current_device))
    return failure(cudaErrorInvalidResourceHandle, "the event is not of the stream's device");
  return on_stream(stream, [&](acl::Stream& queue) { queue.record(*event->marker); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return event->marker->is_complete() ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  event->marker->synchronize();
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = end->marker->milliseconds_since(*start->marker);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (stream == nullptr || stream->capture)
    return failure(cudaErrorNotPermitted, "the stream cannot begin a capture");
  stream->capture = std::make_unique<SimulatedGraph>();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  if (stream == nullptr || !stream->capture)
    return failure(cudaErrorNotPermitted, "the stream is not capturing");
  *graph = stream->capture.release();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* instance, cudaGraph_t graph, uint64_t /*flags*/) {
  *instance = new SimulatedGraph(*graph);
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream) {
  return on_stream(stream, [&](acl::CpuStream& queue) {
    for (const Work& work : instance->nodes) work(queue);
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}
