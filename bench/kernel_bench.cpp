// The delta-rule kernel beside the least that any kernel must do: scale the same state in place.
//
// Both run on two threads, in alternating blocks of calls, so that both meet the same machine.
// The kernel's time is a launch and a synchronisation through the C API. `share` is the median,
// over the blocks, of the baseline's time over the kernel's.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <vector>

#include "acl/acl.h"
#include "aclnnop/aclnn_recurrent_gated_delta_rule.h"
#include "core/generator.h"
#include "opgate_ext.h"

namespace opgate {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t kKeyHeads = 16;
constexpr int64_t kValueHeads = 32;
constexpr int64_t kWidth = 128;
constexpr int kThreads = 2;
constexpr int kBlocks = 25;
constexpr std::chrono::milliseconds kBlockTime{40};

void check(int status) {
  if (status != 0) throw std::runtime_error(aclGetRecentErrMsg());
}

class DeviceTensor {
 public:
  DeviceTensor(DType dtype, const Dims& shape, const SourcePtr& values)
      : bytes_(element_count(shape) * element_bytes(dtype)) {
    check(aclrtMalloc(&data_, bytes_, ACL_MEM_MALLOC_HUGE_FIRST));
    values->read({0, element_count(shape)}, data_);
    handle_ =
        aclCreateTensor(shape.data(), shape.size(), static_cast<aclDataType>(info(dtype).acl_id),
                        nullptr, 0, ACL_FORMAT_ND, shape.data(), shape.size(), data_);
  }
  DeviceTensor(DType dtype, const Dims& shape, double low, double high)
      : DeviceTensor(
            dtype, shape,
            make_random_source(dtype, element_count(shape), {low, high}, element_count(shape))) {}
  DeviceTensor(const DeviceTensor&) = delete;
  DeviceTensor& operator=(const DeviceTensor&) = delete;
  ~DeviceTensor() {
    aclDestroyTensor(handle_);
    aclrtFree(data_);
  }

  aclTensor* get() const { return handle_; }
  // A 16-bit state is scaled as pairs, so that its baseline is bound by memory alone.
  std::span<float> as_floats() const {
    return {static_cast<float*>(data_), bytes_ / sizeof(float)};
  }

 private:
  std::size_t bytes_;
  void* data_ = nullptr;
  aclTensor* handle_ = nullptr;
};

#ifdef __x86_64__
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
void scale(std::span<float> values) {
  float factor = 1;
  benchmark::DoNotOptimize(factor);
  const float fixed = factor;
#pragma GCC unroll 4
  for (float& value : values) value *= fixed;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// The median seconds of the calls in one block.
template <class Call>
double time_block(const Call& call) {
  std::vector<double> seconds;
  for (const auto end = Clock::now() + kBlockTime; seconds.size() < 3 || Clock::now() < end;) {
    const auto start = Clock::now();
    call();
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  return median(seconds);
}

// Each thread keeps its own half and they meet by spinning, so threading costs next to nothing.
double time_scaling(std::span<float> state) {
  std::atomic<int> asked{0};
  std::atomic<int> done{0};
  const std::jthread helper([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (asked == done) continue;
      scale(state.subspan(state.size() / 2));
      ++done;
    }
  });
  return time_block([&] {
    const int round = ++asked;
    scale(state.first(state.size() / 2));
    while (done != round) {
    }
  });
}

void delta_rule(benchmark::State& bench, DType state_dtype, bool per_channel_gate) {
  using enum DType;
  const int64_t batch = bench.range(0);
  std::vector<double> in_order(batch);
  std::iota(in_order.begin(), in_order.end(), 0);
  // Keys of about unit length keep the state finite over any number of steps.
  const double key_size = std::sqrt(3.0 / kWidth);
  const DeviceTensor query(bfloat16, {batch, kKeyHeads, kWidth}, -1, 1);
  const DeviceTensor key(bfloat16, {batch, kKeyHeads, kWidth}, -key_size, key_size);
  const DeviceTensor value(bfloat16, {batch, kValueHeads, kWidth}, -1, 1);
  const DeviceTensor beta(bfloat16, {batch, kValueHeads}, 0.1, 0.9);
  const DeviceTensor state(state_dtype, {batch, kValueHeads, kWidth, kWidth}, -1, 1);
  const DeviceTensor lengths(int32, {batch}, 1, 1);
  const DeviceTensor slots(int32, {batch}, make_listed_source(int32, in_order));
  const DeviceTensor gate(float32, {batch, kValueHeads}, -0.01, 0);
  const DeviceTensor key_gate(float32, {batch, kValueHeads, kWidth}, -0.01, 0);
  const DeviceTensor out(bfloat16, {batch, kValueHeads, kWidth}, 0, 0);

  uint64_t workspace_bytes = 0;
  aclOpExecutor* executor = nullptr;
  check(aclnnRecurrentGatedDeltaRuleGetWorkspaceSize(
      query.get(), key.get(), value.get(), beta.get(), state.get(), lengths.get(), slots.get(),
      gate.get(), per_channel_gate ? key_gate.get() : nullptr, nullptr, 0.088F, out.get(),
      &workspace_bytes, &executor));
  check(aclSetAclOpExecutorRepeatable(executor));

  std::vector<double> kernel;
  std::vector<double> baseline;
  std::vector<double> shares;
  while (bench.KeepRunning()) {
    baseline.push_back(time_scaling(state.as_floats()));
    kernel.push_back(time_block([&] {
      check(aclnnRecurrentGatedDeltaRule(nullptr, workspace_bytes, executor, nullptr));
      check(aclrtSynchronizeStream(nullptr));
    }));
    shares.push_back(baseline.back() / kernel.back());
    bench.SetIterationTime(kernel.back());
  }
  check(aclDestroyAclOpExecutor(executor));
  bench.counters["kernel_us"] = median(kernel) * 1e6;
  bench.counters["scale_us"] = median(baseline) * 1e6;
  bench.counters["share"] = median(shares);
}

void add_benchmark(const char* name, DType state_dtype, bool per_channel_gate) {
  benchmark::RegisterBenchmark(name, delta_rule, state_dtype, per_channel_gate)
      ->ArgName("batch")
      ->Arg(1)
      ->Arg(8)
      ->Arg(64)
      ->Iterations(kBlocks)
      ->UseManualTime()
      ->Unit(benchmark::kMicrosecond);
}

}  // namespace
}  // namespace opgate

int main(int argc, char** argv) {
  using namespace opgate;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  if (aclrtSetDevice(0) != 0 || opgateSetStreamThreadCount(nullptr, kThreads) != 0) return 1;
  benchmark::AddCustomContext("instruction set", opgateGetBackendName(1));
  add_benchmark("float32/g", DType::float32, false);
  add_benchmark("float32/g+gk", DType::float32, true);
  add_benchmark("bfloat16/g", DType::bfloat16, false);
  add_benchmark("bfloat16/g+gk", DType::bfloat16, true);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
}
