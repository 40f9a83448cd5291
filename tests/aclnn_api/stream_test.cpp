// No test here sleeps or reads a clock: a Blockage decides when a stream may go on.
#include <atomic>
#include <numeric>
#include <thread>

#include "fixture.h"

namespace {

class Stream : public WithStream {
 protected:
  void SetUp() override {
    WithStream::SetUp();
    if (!is_running()) return;
    ASSERT_OK(aclrtCreateStream(&other));
    ASSERT_OK(aclrtCreateEvent(&event));
  }
  void TearDown() override {
    if (!is_running()) return;
    EXPECT_OK(aclrtDestroyEvent(event));
    EXPECT_OK(aclrtDestroyStream(other));
    WithStream::TearDown();
  }

  bool event_is_complete() const {
    aclrtEventRecordedStatus status{};
    EXPECT_OK(aclrtQueryEventStatus(event, &status));
    return status == ACL_EVENT_RECORDED_STATUS_COMPLETE;
  }

  static void queue(Halver& call, aclrtStream on) {
    ASSERT_OK(call.plan());
    ASSERT_OK(call.launch(on));
  }

  aclrtStream other = nullptr;
  aclrtEvent event = nullptr;
};

TEST_P(Stream, TakesALaunchWhileBlockedAndReadsItsDataLater) {
  Halver call;
  Blockage blockage(stream);
  queue(call, stream);
  EXPECT_EQ(call.state, 0);
  call.value = aclFloatToFloat16(6);
  blockage.release();
  ASSERT_OK(aclrtSynchronizeStream(stream));
  EXPECT_EQ(call.state, 3);
}

TEST_P(Stream, CapturesOnlyOnCudaAndRunsNothingUntilAReplay) {
  if (GetParam().starts_with("cpu")) {
    EXPECT_TRUE(refused(opgateBeginCapture(stream), ACL_ERROR_RT_FEATURE_NOT_SUPPORT, {"CUDA"}));
    return;
  }
  Halver call;
  opgateCapture capture = nullptr;
  ASSERT_OK(opgateBeginCapture(stream));
  queue(call, stream);
  ASSERT_OK(opgateEndCapture(stream, &capture));
  ASSERT_OK(aclrtSynchronizeStream(stream));
  EXPECT_EQ(call.state, 0);
  for (int replay = 0; replay < 3; ++replay) ASSERT_OK(opgateReplayCapture(capture));
  ASSERT_OK(aclrtSynchronizeStream(stream));
  EXPECT_EQ(call.state, 14);
  ASSERT_OK(opgateDestroyCapture(capture));
  EXPECT_TRUE(refused(opgateReplayCapture(capture), ACL_ERROR_RT_PARAM_INVALID, {"not a live"}));
}

TEST_P(Stream, RunsWorkThatNobodyWaitsFor) {
  std::atomic<bool> ran{false};
  ASSERT_OK(aclrtSynchronizeStream(stream));
  ASSERT_OK(opgateLaunchHostFunc(
      stream, [](void* flag) { *static_cast<std::atomic<bool>*>(flag) = true; }, &ran));
  while (!ran) std::this_thread::yield();
}

TEST_P(Stream, KeepsItsOrderWhoeverRunsTheWork) {
  struct Entry {
    std::vector<int>* log;
    int number;
  };
  std::vector<int> log;
  std::vector<Entry> entries(2000);
  for (int i = 0; i < std::ssize(entries); ++i) {
    entries[i] = {&log, i};
    ASSERT_OK(opgateLaunchHostFunc(
        stream,
        [](void* data) {
          const auto& entry = *static_cast<Entry*>(data);
          entry.log->push_back(entry.number);
        },
        &entries[i]));
    if (i % 37 == 0) aclrtSynchronizeStream(stream);
  }
  ASSERT_OK(aclrtSynchronizeStream(stream));
  std::vector<int> expected(entries.size());
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(log, expected);
}

TEST_P(Stream, DoesNotHoldUpAnother) {
  Halver call;
  const Blockage blockage(stream);
  queue(call, other);
  ASSERT_OK(aclrtSynchronizeStream(other));
  EXPECT_EQ(call.state, 8);
}

TEST_P(Stream, WaitsForAnEventOfABlockedStream) {
  Halver call;
  Blockage blockage(stream);
  queue(call, stream);
  ASSERT_OK(aclrtRecordEvent(event, stream));
  ASSERT_OK(aclrtStreamWaitEvent(other, event));
  struct Look {
    const float* state;
    float seen;
  } look{&call.state, -1};
  ASSERT_OK(opgateLaunchHostFunc(
      other, [](void* data) { static_cast<Look*>(data)->seen = *static_cast<Look*>(data)->state; },
      &look));
  EXPECT_FALSE(event_is_complete());
  blockage.release();
  ASSERT_OK(aclrtSynchronizeStream(other));
  EXPECT_EQ(look.seen, 8);
  EXPECT_TRUE(event_is_complete());
}

TEST_P(Stream, WaitsForTheRecordThatWasTheLatestWhenItAsked) {
  Blockage first(stream);
  ASSERT_OK(aclrtRecordEvent(event, stream));
  ASSERT_OK(aclrtStreamWaitEvent(other, event));
  const Blockage second(stream);
  ASSERT_OK(aclrtRecordEvent(event, stream));
  first.release();
  ASSERT_OK(aclrtSynchronizeStream(other));
  EXPECT_FALSE(event_is_complete());
}

TEST_P(Stream, TimesAndResetsEvents) {
  aclrtEvent end = nullptr;
  ASSERT_OK(aclrtCreateEventWithFlag(&end, ACL_EVENT_TIME_LINE));
  Blockage blockage(stream);
  ASSERT_OK(aclrtRecordEvent(event, stream));
  ASSERT_OK(aclrtRecordEvent(end, stream));
  float milliseconds = -1;
  EXPECT_TRUE(refused(aclrtEventElapsedTime(&milliseconds, event, end), 107000, {"startEvent"}));
  blockage.release();
  ASSERT_OK(aclrtSynchronizeEvent(end));
  EXPECT_OK(aclrtEventElapsedTime(&milliseconds, event, end));
  EXPECT_GE(milliseconds, 0);
  ASSERT_OK(aclrtResetEvent(event, stream));
  ASSERT_OK(aclrtSynchronizeStream(stream));
  EXPECT_FALSE(event_is_complete());
  EXPECT_OK(aclrtDestroyEvent(end));
}

TEST_P(Stream, QueuesCopiesOfPinnedMemoryAndPlainCopiesDoNotWait) {
  void* device = nullptr;
  void* pinned = nullptr;
  ASSERT_OK(aclrtMalloc(&device, 1, ACL_MEM_MALLOC_NORMAL_ONLY));
  ASSERT_OK(aclrtMallocHost(&pinned, 1));
  ASSERT_OK(aclrtMemset(device, 1, 'a', 1));
  Blockage blockage(stream);
  ASSERT_OK(aclrtMemsetAsync(device, 1, 'b', 1, stream));
  ASSERT_OK(aclrtMemcpyAsync(pinned, 1, device, 1, ACL_MEMCPY_DEVICE_TO_HOST, stream));
  char pageable = 0;
  ASSERT_OK(aclrtMemcpy(&pageable, 1, device, 1, ACL_MEMCPY_DEVICE_TO_HOST));
  EXPECT_EQ(pageable, 'a');
  blockage.release();
  // This one blocks, since its memory is pageable.
  ASSERT_OK(aclrtMemcpyAsync(&pageable, 1, pinned, 1, ACL_MEMCPY_HOST_TO_HOST, stream));
  EXPECT_EQ(pageable, 'b');
  EXPECT_OK(aclrtFree(device));
  EXPECT_OK(aclrtFreeHost(pinned));
}

TEST_P(Stream, IsDrainedWhenDestroyed) {
  aclrtStream doomed = nullptr;
  ASSERT_OK(aclrtCreateStream(&doomed));
  Halver call;
  Blockage blockage(doomed);
  queue(call, doomed);
  const std::jthread releaser([&] { blockage.release(); });
  ASSERT_OK(aclrtDestroyStream(doomed));
  EXPECT_EQ(call.state, 8);
  EXPECT_NE(aclrtSynchronizeStream(doomed), 0);
}

TEST_P(Stream, IsDrainedWithItsDevice) {
  Halver on_default;
  Halver on_other;
  queue(on_default, nullptr);
  queue(on_other, other);
  ASSERT_OK(aclrtSynchronizeDevice());
  EXPECT_EQ(on_default.state + on_other.state, 16);
}

TEST_P(Stream, ReportsAFaultOnceAndGoesOn) {
  Halver call;
  call.block = 1;
  queue(call, stream);
  EXPECT_TRUE(
      refused(aclrtSynchronizeStream(stream), 507015, {"ssmStateIndices[0] is 1", "from 0 to 0"}));
  call.block = 0;
  queue(call, stream);
  ASSERT_OK(aclrtSynchronizeStream(stream));
  EXPECT_EQ(call.state, 8);
}

TEST_P(Stream, KeepsAFaultThatADeviceSynchronisationSaw) {
  Halver call;
  call.block = 1;
  queue(call, stream);
  EXPECT_EQ(aclrtSynchronizeDevice(), 507015);
  EXPECT_OK(aclrtSynchronizeDevice());
  EXPECT_EQ(aclrtSynchronizeStream(stream), 507015);
}

TEST_P(Stream, ReportsAnUnseenFaultWhenDestroyed) {
  aclrtStream doomed = nullptr;
  ASSERT_OK(aclrtCreateStream(&doomed));
  Halver call;
  call.block = 1;
  queue(call, doomed);
  EXPECT_EQ(aclrtDestroyStream(doomed), 507015);
  EXPECT_TRUE(refused(aclrtDestroyStream(doomed), 107003, {"not a live"}));
}

TEST_P(Stream, RefusesAHostFunctionThatWaitsForItself) {
  if (is_gpu()) GTEST_SKIP() << "CUDA leaves a call from a host function undefined";
  struct Attempt {
    aclrtStream stream;
    aclError status;
  } attempt{stream, 0};
  ASSERT_OK(opgateLaunchHostFunc(
      stream,
      [](void* data) {
        auto& self = *static_cast<Attempt*>(data);
        self.status = aclrtSynchronizeStream(self.stream);
      },
      &attempt));
  ASSERT_OK(aclrtSynchronizeStream(stream));
  EXPECT_EQ(attempt.status, 207000);
}

TEST_P(Stream, WrappedAroundTheCallerIsDoneOnReturn) {
  aclrtStream wrapped = nullptr;
  ASSERT_OK(opgateWrapStream(nullptr, &wrapped));
  Halver call;
  queue(call, wrapped);
  if (!is_gpu()) {
    EXPECT_EQ(call.state, 8);
  }
  EXPECT_OK(aclrtDestroyStream(wrapped));
  EXPECT_EQ(call.state, 8);
}

TEST_P(Stream, IsSharedByManyThreads) {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int round = 0; round < 100; ++round) {
        Halver call;
        queue(call, stream);
        queue(call, stream);
        EXPECT_OK(aclrtSynchronizeStream(stream));
        EXPECT_EQ(call.state, 12);
      }
    });
  }
}

// Large enough for the kernel's thread pool, which the streams then compete for.
TEST_P(Stream, SharesTheThreadPoolWithOthers) {
  const auto work = [](aclrtStream on) {
    constexpr int64_t kHeads = 16;
    constexpr int64_t kWidth = 128;
    Halver call;
    const std::span key = Reachable::array<aclFloat16>(kWidth);
    key[0] = call.one;
    const std::span value = Reachable::array<aclFloat16>(kHeads * kWidth, call.value);
    const std::span beta = Reachable::array<aclFloat16>(kHeads, call.beta);
    const std::span out = Reachable::array<aclFloat16>(value.size());
    const std::span state = Reachable::array<float>(kHeads * kWidth * kWidth);
    call.replace(Halver::kQuery, make_tensor({1, 1, kWidth}, ACL_FLOAT16, key.data()));
    call.replace(Halver::kKey, make_tensor({1, 1, kWidth}, ACL_FLOAT16, key.data()));
    call.replace(Halver::kValue, make_tensor({1, kHeads, kWidth}, ACL_FLOAT16, value.data()));
    call.replace(Halver::kBeta, make_tensor({1, kHeads}, ACL_FLOAT16, beta.data()));
    call.replace(Halver::kState, make_tensor({1, kHeads, kWidth, kWidth}, ACL_FLOAT, state.data()));
    call.replace(Halver::kOut, make_tensor({1, kHeads, kWidth}, ACL_FLOAT16, out.data()));
    ASSERT_OK(opgateSetStreamThreadCount(on, 3));
    for (int step = 0; step < 4; ++step) queue(call, on);
    ASSERT_OK(aclrtSynchronizeStream(on));
    EXPECT_THAT(std::vector(out.begin(), out.end()), testing::Each(aclFloatToFloat16(15)));
  };
  const std::jthread rival(work, other);
  work(stream);
}

TEST_P(Stream, ReportsTheFirstOfTwoBadIndices) {
  Halver call;
  call.length = -1;
  queue(call, stream);
  Halver later;
  later.block = 99;
  queue(later, stream);
  EXPECT_TRUE(refused(aclrtSynchronizeStream(stream), 507015, {"actualSeqLengths[0] is -1"}));
  EXPECT_EQ(call.state + later.state, 0);
}

TEST_P(Stream, RunsOnItsOwnDeviceWhicheverIsCurrent) {
  uint32_t count = 0;
  ASSERT_OK(aclrtGetDeviceCount(&count));
  if (count < 2) GTEST_SKIP() << "the target has one device";
  ASSERT_OK(aclrtSetDevice(1));
  Halver call;
  queue(call, stream);
  queue(call, stream);
  EXPECT_OK(aclrtRecordEvent(event, stream));
  EXPECT_EQ(aclrtRecordEvent(event, nullptr), 107000) << "the event is of device 0";
  EXPECT_OK(aclrtSynchronizeStream(stream));
  EXPECT_EQ(call.state, 12);
  EXPECT_OK(aclrtResetDevice(1));
}

OPGATE_ON_EACH_TARGET(Stream);

}  // namespace
