// The delta-rule kernel beside the least that any kernel must do: scale the same state in place.
//
// Both run on two threads, in alternating blocks of calls, so that both meet the same machine.
// The kernel's time is a launch and a synchronisation through the C API. `share` is the median,
// over the blocks, of the baseline's time over the kernel's.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <atomic>
#include <chrono>

#include <numeric>

#include <thread>
#include <vector>

#include "decode_step.h"
#include "opgate_ext.h"

namespace opgate {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kThreads = 2;
constexpr int kBlocks = 25;
constexpr std::chrono::milliseconds kBlockTime{40};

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
  const int64_t batch = bench.range(0);
  const DeviceTensor state(state_dtype, {batch, kValueHeads, kWidth, kWidth}, -1, 1);
  std::vector<double> in_order(batch);
  std::iota(in_order.begin(), in_order.end(), 0);
  const DecodeStep step(state, batch, in_order, per_channel_gate);
  // A 16-bit state is scaled as pairs, so that its baseline is bound by memory alone.
  const std::span as_floats(static_cast<float*>(state.data()), state.bytes() / sizeof(float));

  std::vector<double> kernel;
  std::vector<double> baseline;
  std::vector<double> shares;
  while (bench.KeepRunning()) {
    baseline.push_back(time_scaling(as_floats));
    kernel.push_back(time_block([&] {
      step.launch();
      check(aclrtSynchronizeStream(nullptr));
    }));
    shares.push_back(baseline.back() / kernel.back());
    bench.SetIterationTime(kernel.back());
  }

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
  if (opgateSetBackend("cpu") != 0 || aclrtSetDevice(0) != 0 ||
      opgateSetStreamThreadCount(nullptr, kThreads) != 0)
    return 1;
  benchmark::AddCustomContext("instruction set", opgateGetBackendName(1));
  add_benchmark("float32/g", DType::float32, false);
  add_benchmark("float32/g+gk", DType::float32, true);
  add_benchmark("bfloat16/g", DType::bfloat16, false);
  add_benchmark("bfloat16/g+gk", DType::bfloat16, true);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
}
