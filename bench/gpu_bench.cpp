// The delta-rule kernel on a GPU, beside copies on the same device. It prints a Markdown table.
//
// Launches take scattered blocks of a pool far larger than the cache in turn, so the state always
// comes from memory. They are queued while the stream is held back, so the host's time is not
// counted. Only the state's bytes count as moved.
#include <fmt/format.h>

#include <atomic>
#include <cstdio>
#include <deque>

#include "decode_step.h"
#include "opgate_ext.h"

namespace opgate {
namespace {

constexpr int64_t kPoolBytes = int64_t{2} << 30;
constexpr int kLaunches = 64;
constexpr int kRounds = 7;

// The median seconds of one launch.
template <class Launch>
double time_launches(const Launch& launch, int count = kLaunches) {
  aclrtEvent start = nullptr;
  aclrtEvent end = nullptr;
  check(aclrtCreateEvent(&start));
  check(aclrtCreateEvent(&end));
  std::vector<double> seconds;
  for (int round = 0; round < kRounds; ++round) {
    static std::atomic<bool> is_held;
    is_held = true;
    check(opgateLaunchHostFunc(nullptr, [](void*) { is_held.wait(true); }, nullptr));
    launch(round * (count + 1));  // fills the cache with written lines, as each later one finds it
    check(aclrtRecordEvent(start, nullptr));
    for (int i = 1; i <= count; ++i) launch(round * (count + 1) + i);
    check(aclrtRecordEvent(end, nullptr));
    is_held = false;
    is_held.notify_one();
    check(aclrtSynchronizeStream(nullptr));
    float milliseconds = 0;
    check(aclrtEventElapsedTime(&milliseconds, start, end));
    seconds.push_back(milliseconds / 1e3 / count);
  }
  check(aclrtDestroyEvent(start));
  check(aclrtDestroyEvent(end));
  return median(seconds);
}

// Bytes read and written per second, from one half of the pool to the other.
double copy_rate(const DeviceTensor& pool, int64_t bytes) {
  auto* const data = static_cast<std::byte*>(pool.data());
  const auto copy = [&](int turn) {
    std::byte* from = data + turn % (kPoolBytes / 2 / bytes) * bytes;
    check(aclrtMemcpyAsync(from + kPoolBytes / 2, bytes, from, bytes, ACL_MEMCPY_DEVICE_TO_DEVICE,
                           nullptr));
  };
  return 2 * static_cast<double>(bytes) / time_launches(copy);
}

void measure(DType dtype) {
  const int64_t block_bytes = kValueHeads * kWidth * kWidth * element_bytes(dtype);
  const int64_t blocks = kPoolBytes / block_bytes;
  const DeviceTensor pool(dtype, {blocks, kValueHeads, kWidth, kWidth}, -1, 1);
  const Dims order = Random(1).distinct(blocks, blocks);
  struct Shape {
    int64_t batch, tokens;
    bool per_channel_gate;
  };
  for (const auto [batch, tokens, per_channel_gate] : {Shape{1, 1, false},
                                                       {8, 1, false},
                                                       {64, 1, false},
                                                       {64, 1, true},
                                                       {256, 1, false},
                                                       {512, 1, false},
                                                       {64, 4, false}}) {
    std::deque<DecodeStep> steps;
    const int64_t taken = batch * tokens;
    for (int64_t first = 0; first + taken <= blocks && steps.size() < 256; first += taken)
      steps.emplace_back(pool, batch,
                         std::vector<double>(order.begin() + first, order.begin() + first + taken),
                         per_channel_gate);
    const double seconds = time_launches([&](int turn) { steps[turn % steps.size()].launch(); });
    const int64_t moved = (batch + taken) * block_bytes;
    const double rate = static_cast<double>(moved) / seconds;
    const double ceiling = copy_rate(pool, kPoolBytes / 2);
    fmt::print("| {} | {} | {} | {} | {:.1f} | {:.0f} | {:.0f} | {:.0f}% | {:.0f}% |\n", dtype,
               per_channel_gate ? "g and gk" : "g", batch, tokens, seconds * 1e6, rate / 1e9,
               ceiling / 1e9, 100 * rate / ceiling, 100 * rate / copy_rate(pool, moved / 2));
  }
}

}  // namespace
}  // namespace opgate

int main() try {
  using namespace opgate;
  check(opgateSetBackend("cuda"));
  check(aclrtSetDevice(0));
  fmt::print(
      "| State | Gates | Batch | Tokens | µs | GB/s | 1 GiB copy, GB/s | Share of that | Share of "
      "a copy of its size |\n|---|---|---|---|---|---|---|---|---|\n");
  measure(DType::float32);
  measure(DType::bfloat16);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "gpu_bench: %s\n", error.what());
  return 1;
}
