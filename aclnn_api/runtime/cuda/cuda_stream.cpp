#include "aclnn_api/runtime/cuda/cuda_stream.h"

#include <atomic>
#include <mutex>
#include <vector>

#include "aclnn_api/runtime/cuda/calls.h"
#include "aclnn_api/runtime/cuda/cuda_backend.h"

namespace opgate::acl {
namespace {

// A stream may be wrapped while it is being captured, and setting up is no part of the graph.
class OutsideCapture {
 public:
  OutsideCapture() { check(cudaThreadExchangeStreamCaptureMode(&mode_), "leaving a capture"); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

// The records are never freed: that would wait for the device.
class FaultRecords {
 public:
  static FaultRecords& instance() {
    static auto* const records = new FaultRecords;
    return *records;
  }

  FaultRecord* take() {
    const std::scoped_lock lock(mutex_);
    if (free_.empty()) {
      void* page = nullptr;
      check(cudaHostAlloc(&page, kPerPage * sizeof(FaultRecord),
                          cudaHostAllocPortable | cudaHostAllocMapped),
            "cudaHostAlloc");
      free_.reserve(free_.capacity() + kPerPage);  // so that give_back cannot fail
      for (std::size_t i = 0; i < kPerPage; ++i)
        free_.push_back(static_cast<FaultRecord*>(page) + i);
    }
    FaultRecord* record = free_.back();
    free_.pop_back();
    *record = {};
    return record;
  }

  void give_back(FaultRecord* record) {
    const std::scoped_lock lock(mutex_);
    free_.push_back(record);
  }

 private:
  static constexpr std::size_t kPerPage = 100;

  std::mutex mutex_;
  std::vector<FaultRecord*> free_;
};

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(int device) {
    const DeviceScope scope(device);
    check(cudaEventCreate(&handle), "cudaEventCreate");
  }
  ~CudaEvent() override { cudaEventDestroy(handle); }

  BackendKind kind() const override { return BackendKind::cuda; }

  bool is_complete() override {
    const cudaError_t state = is_recorded ? cudaEventQuery(handle) : cudaErrorNotReady;
    if (state != cudaErrorNotReady) check(state, "cudaEventQuery");
    return state == cudaSuccess;
  }

  void synchronize() override { check(cudaEventSynchronize(handle), "cudaEventSynchronize"); }

  float milliseconds_since(Event& start) override {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, static_cast<CudaEvent&>(start).handle, handle),
          "cudaEventElapsedTime");
    return milliseconds;
  }

  cudaEvent_t handle = nullptr;
  // To CUDA, an event without a record is complete.
  std::atomic<bool> is_recorded{false};
};

// It keeps its stream, whose fault record its kernels hold.
class CudaGraph final : public CapturedWork {
 public:
  explicit CudaGraph(std::shared_ptr<Stream> stream) : stream_(std::move(stream)) {
    const DeviceScope scope(stream_->device());
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(native(), &graph), "cudaStreamEndCapture");
    const cudaError_t error = cudaGraphInstantiate(&handle_, graph, 0);
    cudaGraphDestroy(graph);
    check(error, "cudaGraphInstantiate");
  }
  ~CudaGraph() override { cudaGraphExecDestroy(handle_); }

  void replay() override {
    const DeviceScope scope(stream_->device());
    check(cudaGraphLaunch(handle_, native()), "cudaGraphLaunch");
  }

 private:
  cudaStream_t native() const { return static_cast<cudaStream_t>(stream_->native()); }

  std::shared_ptr<Stream> stream_;
  cudaGraphExec_t handle_ = nullptr;
};

// Each call runs on the stream's device, which CUDA's default streams need.
class CudaStream final : public CudaQueue {
 public:
  CudaStream(Backend& backend, int device, std::optional<void*> native)
      : CudaQueue(backend, device),
        handle_(static_cast<cudaStream_t>(native.value_or(nullptr))),
        is_ours_(!native) {
    const DeviceScope scope(device);
    const OutsideCapture outside;
    load_kernels(device);
    record_.reset(FaultRecords::instance().take());
    // A blocking stream would wait for CUDA's default one.
    if (is_ours_)
      check(cudaStreamCreateWithFlags(&handle_, cudaStreamNonBlocking), "creating a stream");
    launch_ = {.stream = handle_, .device = device, .faults = record_.get(), .asserts = !is_ours_};
  }
  ~CudaStream() override {
    if (is_ours_) cudaStreamDestroy(handle_);
  }

  void* native() const override { return handle_; }
  const CudaLaunch& launch() const override { return launch_; }

  void copy(void* to, const void* from, std::size_t bytes) override {
    const DeviceScope scope(device());
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, handle_), "cudaMemcpyAsync");
  }

  void fill(void* to, int byte, std::size_t bytes) override {
    const DeviceScope scope(device());
    check(cudaMemsetAsync(to, byte, bytes, handle_), "cudaMemsetAsync");
  }

  void call(void (*function)(void*), void* user_data) override {
    const DeviceScope scope(device());
    check(cudaLaunchHostFunc(handle_, function, user_data), "cudaLaunchHostFunc");
  }

  void record(Event& event) override {
    const DeviceScope scope(device());
    check(cudaEventRecord(static_cast<CudaEvent&>(event).handle, handle_), "cudaEventRecord");
    static_cast<CudaEvent&>(event).is_recorded = true;
  }

  void reset(Event& event) override { static_cast<CudaEvent&>(event).is_recorded = false; }

  void wait(Event& event) override {
    const DeviceScope scope(device());
    check(cudaStreamWaitEvent(handle_, static_cast<CudaEvent&>(event).handle, 0),
          "cudaStreamWaitEvent");
  }

  void set_host_threads(int /*count*/) override {}

  void begin_capture() override {
    const DeviceScope scope(device());
    check(cudaStreamBeginCapture(handle_, cudaStreamCaptureModeRelaxed), "cudaStreamBeginCapture");
  }

  std::shared_ptr<CapturedWork> end_capture() override {
    return std::make_shared<CudaGraph>(shared_from_this());
  }

  void drain() override {
    const DeviceScope scope(device());
    const cudaError_t error = cudaStreamSynchronize(handle_);
    if (error == cudaErrorAssert) report_fault(Audience::stream);  // which says more
    check(error, "cudaStreamSynchronize");
  }

  void report_fault(Audience audience) override {
    const std::scoped_lock lock(mutex_);
    const std::atomic_ref describe(record_->describe);
    if (const DescribeFault text_of = describe.load()) {
      faults_.add({ACL_ERROR_RT_AICORE_EXCEPTION, text_of(record_->fault)});
      describe.store(nullptr);
    }
    faults_.report(audience);
  }

 private:
  struct GiveBack {
    void operator()(FaultRecord* record) const { FaultRecords::instance().give_back(record); }
  };

  cudaStream_t handle_;
  bool is_ours_;
  std::unique_ptr<FaultRecord, GiveBack> record_;
  CudaLaunch launch_{};
  std::mutex mutex_;
  PendingFaults faults_;
};

}  // namespace

std::shared_ptr<Stream> make_cuda_stream(Backend& backend, int device,
                                         std::optional<void*> native) {
  return std::make_shared<CudaStream>(backend, device, native);
}

std::shared_ptr<Event> make_cuda_event(int device) { return std::make_shared<CudaEvent>(device); }

}  // namespace opgate::acl
