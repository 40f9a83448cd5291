#include "aclnn_api/runtime/cuda/cuda_backend.h"

#include "aclnn_api/runtime/cuda/calls.h"
#include "aclnn_api/runtime/cuda/cuda_stream.h"

namespace opgate::acl {
namespace {

constexpr const char* kName = OPGATE_CUDA_SIMULATED ? "cuda-sim" : "cuda";
constexpr int kOldestArchitecture = 8;

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int devices) : devices_(devices) {}

  const char* name() const override { return kName; }
  BackendKind kind() const override { return BackendKind::cuda; }
  int device_count() const override { return devices_; }
  void select(int device) override { check(cudaSetDevice(device), "cudaSetDevice"); }

  std::string hardware(int device) const override {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties");
    return properties.name;
  }

  std::size_t free_bytes(int device) override {
    const DeviceScope scope(device);
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return free;
  }

  void* allocate(int device, MemoryKind kind, std::size_t bytes, bool /*huge_pages*/) override {
    const DeviceScope scope(device);
    void* memory = nullptr;
    const cudaError_t error =
        kind == MemoryKind::device
            ? cudaMalloc(&memory, bytes)
            : cudaHostAlloc(&memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped);
    if (error == cudaErrorMemoryAllocation) return nullptr;
    check(error, "allocating");
    return memory;
  }

  void release(void* memory, MemoryKind kind, std::size_t /*bytes*/) override {
    check(kind == MemoryKind::device ? cudaFree(memory) : cudaFreeHost(memory), "freeing");
  }

  // cudaMemcpy and cudaMemset may return before their work is done, and our streams would not wait
  // for it. The thread's own stream waits for none of ours.
  void copy(void* to, const void* from, std::size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread), "copying");
    check(cudaStreamSynchronize(cudaStreamPerThread), "copying");
  }

  void fill(void* to, int byte, std::size_t bytes) override {
    check(cudaMemsetAsync(to, byte, bytes, cudaStreamPerThread), "filling");
    check(cudaStreamSynchronize(cudaStreamPerThread), "filling");
  }

  std::shared_ptr<Stream> create_stream(int device) override {
    return make_cuda_stream(*this, device, std::nullopt);
  }

  std::shared_ptr<Stream> wrap_stream(void* native_stream, std::optional<int> device) override {
    int current = 0;
    check(cudaGetDevice(&current), "cudaGetDevice");
    return make_cuda_stream(*this, device.value_or(current), native_stream);
  }

  std::shared_ptr<Event> create_event(int device) override { return make_cuda_event(device); }

 private:
  int devices_;
};

// Empty if the default device will do. It creates no context.
std::string why_unusable(int& devices) {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) == cudaSuccess && driver == 0)
    return "this machine has no NVIDIA driver";
  if (const cudaError_t error = cudaGetDeviceCount(&devices); error != cudaSuccess)
    return cudaGetErrorString(error);
  int major = 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
  if (major >= kOldestArchitecture) return "";
  return concat("GPU 0 has a compute capability below ", kOldestArchitecture,
                ".0; CUDA_VISIBLE_DEVICES picks another");
}

}  // namespace

Target make_cuda_target() {
  int devices = 0;
  Target target{.name = kName, .absence = why_unusable(devices)};
  if (target.absence.empty()) target.backend = new CudaBackend(devices);
  return target;
}

bool cuda_is_simulated() { return OPGATE_CUDA_SIMULATED; }

}  // namespace opgate::acl
