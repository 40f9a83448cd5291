// A program of its own, since it replaces malloc to count what the library allocates.
#include <atomic>
#include <cstddef>

#include "apps/builtin_operators.h"
#include "fixture.h"
#include "graph/file.h"
#include "graph/session.h"

namespace {
std::atomic<int64_t> allocations{0};
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
extern "C" {
void* __libc_malloc(std::size_t bytes);
void* __libc_memalign(std::size_t alignment, std::size_t bytes);

__attribute__((visibility("default"))) void* malloc(std::size_t bytes) noexcept {
  ++allocations;
  return __libc_malloc(bytes);
}

__attribute__((visibility("default"))) void* aligned_alloc(std::size_t alignment,
                                                           std::size_t bytes) noexcept {
  ++allocations;
  return __libc_memalign(alignment, bytes);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)

namespace {

using Launch = WithStream;

TEST_P(Launch, AllocatesNothing) {
  if (is_gpu())
    GTEST_SKIP() << "the driver has a heap of its own; the graph tests cover the device's";
  constexpr int64_t kHeads = 8;
  constexpr int64_t kWidth = 130;
  const std::span zeros = Reachable::array<aclFloat16>(kHeads * kWidth);
  const std::span out = Reachable::array<aclFloat16>(zeros.size());
  const std::span state = Reachable::array<float>(kHeads * kWidth * kWidth);
  Halver call;
  for (const Halver::Slot slot : {Halver::kQuery, Halver::kKey, Halver::kValue})
    call.replace(slot, make_tensor({1, kHeads, kWidth}, ACL_FLOAT16, zeros.data()));
  call.replace(Halver::kBeta, make_tensor({1, kHeads}, ACL_FLOAT16, zeros.data()));
  call.replace(Halver::kState, make_tensor({1, kHeads, kWidth, kWidth}, ACL_FLOAT, state.data()));
  call.replace(Halver::kOut, make_tensor({1, kHeads, kWidth}, ACL_FLOAT16, out.data()));
  ASSERT_OK(opgateSetStreamThreadCount(stream, 2));

  const int64_t before_planning = allocations;
  ASSERT_OK(call.plan());
  ASSERT_GT(allocations, before_planning) << "the count does not see the library";
  ASSERT_OK(aclSetAclOpExecutorRepeatable(call.executor));
  const auto run = [&] { return call.launch(stream) + aclrtSynchronizeStream(stream); };
  ASSERT_OK(run());  // starts the threads

  const int64_t before = allocations;
  for (int step = 0; step < 100; ++step) ASSERT_OK(run());
  EXPECT_EQ(allocations, before);
  EXPECT_OK(aclDestroyAclOpExecutor(call.executor));
}

TEST_P(Launch, AllocatesNothingWhenTheStreamFallsBehind) {
  if (is_gpu()) GTEST_SKIP() << "the driver has a queue of its own";
  Halver call;
  ASSERT_OK(call.plan());
  ASSERT_OK(aclSetAclOpExecutorRepeatable(call.executor));
  ASSERT_OK(call.launch(stream) + aclrtSynchronizeStream(stream));

  Blockage blockage(stream);
  const int64_t before = allocations;
  for (int step = 0; step < 200; ++step) EXPECT_OK(call.launch(stream));
  EXPECT_EQ(allocations, before);
  blockage.release();
  EXPECT_OK(aclrtSynchronizeStream(stream));
  EXPECT_OK(aclDestroyAclOpExecutor(call.executor));
}

OPGATE_ON_EACH_TARGET(Launch);

TEST(GraphStep, AllocatesNothingWhenItIsReplayed) {
  using namespace opgate::graph;
  const opgate::Registry registry = opgate::builtin_operators();
  const Graph graph = load(OPGATE_SOURCE_DIR "/assets/qwen3_next_mixer/graph.json", registry);
  const auto allocations_under = [&](const char* flags) {
    Session session(graph, registry, Switches::of("ci", flags), {.backend = "cpu"});
    for (int step = 0; step < 2; ++step) session.step();
    const int64_t before = allocations;
    for (int step = 0; step < 10; ++step) session.step();
    return allocations - before;
  };
  EXPECT_GT(allocations_under("replay=0"), 0);
  EXPECT_EQ(allocations_under(""), 0);
}

}  // namespace
