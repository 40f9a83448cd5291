// What a tiny operator costs through the C API, from planning through synchronisation, beside
// at::add on the same tensors. The two take turns, and `ratio` is the median over the turns.
#include <ATen/ops/add.h>
#include <ATen/ops/ones.h>
#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>

#include "acl/acl.h"
#include "aclnnop/aclnn_add.h"
#include "e2e/ops/acl_call.h"
#include "opgate_ext.h"

namespace opgate::torch_ops {
namespace {

constexpr int kTurns = 51;
constexpr int kCalls = 2000;

double nanoseconds_of(const auto& call) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kCalls; ++i) call();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start)
             .count() /
         kCalls;
}

void tiny_add(benchmark::State& bench) {
  const at::Tensor a = at::ones({bench.range(0)});
  const at::Tensor b = at::ones({bench.range(0)});
  const at::Tensor sum = at::add(a, b);
  const Descriptor self("self", a);
  const Descriptor other("other", b);
  const Descriptor out("out", sum);
  const ScalarDescriptor alpha(1);
  aclrtStream stream = nullptr;
  check(aclrtCreateStream(&stream));

  std::map<std::string, std::vector<double>> figures;
  while (bench.KeepRunning()) {
    const double theirs = nanoseconds_of([&] { benchmark::DoNotOptimize(at::add(a, b)); });
    const double ours = nanoseconds_of([&] {
      uint64_t workspace_bytes = 0;
      aclOpExecutor* executor = nullptr;
      check(aclnnAddGetWorkspaceSize(self.get(), other.get(), alpha.get(), out.get(),
                                     &workspace_bytes, &executor));
      check(aclnnAdd(nullptr, workspace_bytes, executor, stream));
      check(aclrtSynchronizeStream(stream));
    });
    figures["at::add, ns"].push_back(theirs);
    figures["C API, ns"].push_back(ours);
    figures["ratio"].push_back(ours / theirs);
  }
  for (auto& [name, values] : figures) {
    std::ranges::sort(values);
    bench.counters[name] = values[values.size() / 2];
  }
  check(aclrtDestroyStream(stream));
}

}  // namespace
}  // namespace opgate::torch_ops

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  if (opgateSetBackend("cpu") != 0 || aclrtSetDevice(0) != 0) return 1;
  benchmark::RegisterBenchmark("add", opgate::torch_ops::tiny_add)
      ->ArgName("elements")
      ->Arg(8)
      ->Arg(1024)
      ->Iterations(opgate::torch_ops::kTurns);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
}
