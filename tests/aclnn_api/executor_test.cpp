#include <atomic>
#include <thread>

#include "fixture.h"

namespace {

class Executor : public WithStream {
 protected:
  static void plan_repeatable(Halver& call) {
    ASSERT_OK(call.plan());
    ASSERT_OK(aclSetAclOpExecutorRepeatable(call.executor));
  }
  void run(const Halver& call) {
    ASSERT_OK(call.launch(stream));
    ASSERT_OK(aclrtSynchronizeStream(stream));
  }
};

TEST_P(Executor, IsSpentByItsLaunch) {
  Halver call;
  ASSERT_OK(call.plan());
  run(call);
  EXPECT_EQ(aclFloat16ToFloat(call.out), 8);
  EXPECT_TRUE(refused(call.launch(stream), 161002, {"executor", "not a live"}));
  EXPECT_NE(aclDestroyAclOpExecutor(call.executor), 0);
  ASSERT_OK(aclrtSynchronizeStream(stream));
  EXPECT_EQ(call.state, 8);
}

TEST_P(Executor, RunsOnceWhenThreadsRaceForIt) {
  Halver call;
  ASSERT_OK(call.plan());
  std::atomic<int> accepted{0};
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads)
      thread = std::jthread([&] { accepted += call.launch(stream) == 0 ? 1 : 0; });
  }
  ASSERT_OK(aclrtSynchronizeStream(stream));
  EXPECT_EQ(accepted, 1);
  EXPECT_EQ(call.state, 8);
}

TEST_P(Executor, RepeatsWhenMarkedAndMayBeDestroyedWithWorkQueued) {
  Halver call;
  plan_repeatable(call);
  Blockage blockage(stream);
  for (int step = 0; step < 3; ++step) ASSERT_OK(call.launch(stream));
  ASSERT_OK(aclDestroyAclOpExecutor(call.executor));
  call.replace(Halver::kState, nullptr);
  blockage.release();
  ASSERT_OK(aclrtSynchronizeStream(stream));
  EXPECT_EQ(call.state, 14);
}

TEST_P(Executor, RebindsLaterLaunchesOnly) {
  Halver call;
  plan_repeatable(call);
  float& second = Reachable::one(4.0F);
  Blockage blockage(stream);
  ASSERT_OK(call.launch(stream));
  ASSERT_OK(aclSetInputTensorAddr(call.executor, 4, call.tensors[Halver::kState], &second));
  ASSERT_OK(call.launch(stream));
  blockage.release();
  ASSERT_OK(aclrtSynchronizeStream(stream));
  EXPECT_EQ(call.state, 8);
  EXPECT_EQ(second, 10);
  EXPECT_OK(aclDestroyAclOpExecutor(call.executor));
}

TEST_P(Executor, NumbersInputsThenOutputs) {
  Halver call;
  plan_repeatable(call);
  auto& out = Reachable::one<aclFloat16>();
  float& state = Reachable::one(8.0F);
  ASSERT_OK(AclSetOutputTensorAddr(call.executor, 0, call.tensors[Halver::kOut], &out));
  ASSERT_OK(aclSetTensorAddr(call.executor, 11, call.tensors[Halver::kState], &state));
  run(call);
  EXPECT_EQ(aclFloat16ToFloat(out), 12);
  EXPECT_EQ(state, 12);
  EXPECT_EQ(call.out, 0);
  EXPECT_EQ(call.state, 0);
  EXPECT_OK(aclDestroyAclOpExecutor(call.executor));
}

TEST_P(Executor, KeepsTheViewOffsetAndTakesAnAddressLate) {
  Halver call;
  const std::array<int64_t, 4> ones{1, 1, 1, 1};
  const int64_t storage = 3;
  call.replace(Halver::kState, aclCreateTensor(ones.data(), 4, ACL_FLOAT, nullptr, 2, ACL_FORMAT_ND,
                                               &storage, 1, nullptr));
  ASSERT_OK(call.plan());
  EXPECT_TRUE(refused(call.launch(stream), 161001, {"stateRef", "null data address"}));
  const std::span pool = Reachable::array<float>(3);
  ASSERT_OK(aclSetRawTensorAddr(call.tensors[Halver::kState], pool.data()));
  run(call);
  EXPECT_THAT(std::vector(pool.begin(), pool.end()), testing::ElementsAre(0, 0, 8));
}

TEST_P(Executor, RefusesBadRebinding) {
  Halver call;
  plan_repeatable(call);
  aclTensor* state = call.tensors[Halver::kState];
  EXPECT_TRUE(refused(aclSetInputTensorAddr(nullptr, 4, state, &call.state), 561103, {"executor"}));
  EXPECT_TRUE(
      refused(aclSetInputTensorAddr(call.executor, 4, nullptr, &call.state), 561103, {"tensor"}));
  EXPECT_TRUE(refused(aclSetInputTensorAddr(call.executor, 10, state, &call.state), 161002,
                      {"index is 10", "below 10"}));
  EXPECT_TRUE(refused(aclSetInputTensorAddr(call.executor, 7, state, &call.state), 161002,
                      {"null in phase 1"}));
  EXPECT_TRUE(refused(aclSetInputTensorAddr(call.executor, 0, state, &call.state), 161002,
                      {"must match query"}));
  EXPECT_EQ(aclSetAclOpExecutorRepeatable(nullptr), 561103);
  EXPECT_EQ(aclDestroyAclOpExecutor(nullptr), 561103);
  EXPECT_OK(aclDestroyAclOpExecutor(call.executor));
}

TEST_P(Executor, SurvivesARefusedLaunch) {
  Halver call;
  ASSERT_OK(call.plan());
  EXPECT_TRUE(refused(aclnnRecurrentGatedDeltaRule(nullptr, 0, nullptr, stream), 161001,
                      {"executor is null"}));
  EXPECT_TRUE(refused(aclnnRecurrentGatedDeltaRule(nullptr, 64, call.executor, stream), 161001,
                      {"workspace is null"}));
  EXPECT_TRUE(refused(call.launch(&call), 361001, {"stream", "not a live"}));
  run(call);
  EXPECT_EQ(call.state, 8);
}

OPGATE_ON_EACH_TARGET(Executor);

}  // namespace
