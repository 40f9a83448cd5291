#include <cmath>
#include <cstring>
#include <thread>

#include "fixture.h"

namespace {

TEST(Runtime, InitialisesOnceAndAgainAfterFinalize) {
  ASSERT_OK(aclInit(nullptr));
  EXPECT_EQ(aclInit(nullptr), 100002);
  ASSERT_OK(aclFinalize());
  EXPECT_EQ(aclFinalize(), 100037);
  EXPECT_OK(aclInit(nullptr));
  EXPECT_OK(aclFinalize());
}

using Devices = OnTarget;

TEST_P(Devices, AreCountedByReference) {
  int32_t device = -1;
  EXPECT_TRUE(refused(aclrtGetDevice(&device), 107002, {"aclrtSetDevice"}));
  ASSERT_OK(aclrtSetDevice(0));
  ASSERT_OK(aclrtSetDevice(0));
  ASSERT_OK(aclrtResetDevice(0));
  EXPECT_OK(aclrtGetDevice(&device));
  EXPECT_EQ(device, 0);
  ASSERT_OK(aclrtResetDevice(0));
  EXPECT_EQ(aclrtGetDevice(&device), 107002);
}

TEST_P(Devices, AreRefusedPastTheLast) {
  uint32_t count = 0;
  ASSERT_OK(aclrtGetDeviceCount(&count));
  const std::string rule = "from 0 to " + std::to_string(count - 1);
  EXPECT_TRUE(refused(aclrtSetDevice(count), 107001, {"deviceId is", rule.c_str()}));
  EXPECT_TRUE(refused(aclrtSetDevice(-1), 107001, {"deviceId is -1"}));
}

TEST_P(Devices, HaveContextsPerThread) {
  aclrtContext context = nullptr;
  ASSERT_OK(aclrtCreateContext(&context, 0));
  std::thread([&] {
    aclrtContext current = nullptr;
    EXPECT_EQ(aclrtGetCurrentContext(&current), 107002);
    EXPECT_OK(aclrtSetCurrentContext(context));
    EXPECT_OK(aclrtGetCurrentContext(&current));
    EXPECT_EQ(current, context);
  }).join();
  ASSERT_OK(aclrtDestroyContext(context));
  EXPECT_NE(aclrtSetCurrentContext(context), 0);
}

TEST(Runtime, KeepsTheErrorMessagePerThreadUntilItIsRead) {
  ASSERT_NE(aclrtSetDevice(700), 0);
  std::thread([] { EXPECT_EQ(aclGetRecentErrMsg(), nullptr); }).join();
  EXPECT_THAT(recent_error(), testing::StartsWith("aclrtSetDevice: deviceId is 700"));
  EXPECT_EQ(aclGetRecentErrMsg(), nullptr);
}

TEST(Runtime, SelectsTheBackEndPerThread) {
  EXPECT_STREQ(opgateGetBackendName(0), "cpu");
  EXPECT_EQ(opgateGetBackendName(1000), nullptr);
  EXPECT_TRUE(refused(opgateSetBackend("abacus"), 100000, {"abacus", "cpu"}));
  const std::string before = aclrtGetSocName();
  std::thread([&] {
    EXPECT_OK(opgateSetBackend(opgateGetBackendName(1)));
    EXPECT_NE(aclrtGetSocName(), before);
  }).join();
  EXPECT_EQ(aclrtGetSocName(), before);
}

TEST(Runtime, ConvertsEveryFloat16BothWays) {
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    const float value = aclFloat16ToFloat(bits);
    ASSERT_EQ(std::isnan(value), (bits & 0x7FFFU) > 0x7C00U) << bits;
    ASSERT_TRUE(std::isnan(value) || aclFloatToFloat16(value) == bits) << bits;
  }
  EXPECT_EQ(aclFloat16ToFloat(0x3C00), 1.0F);
  EXPECT_EQ(aclFloat16ToFloat(0x0001), 0x1p-24F);
  EXPECT_EQ(aclFloatToFloat16(1 + 0x1p-11F), 0x3C00);  // ties go to even
  EXPECT_EQ(aclFloatToFloat16(1 + 0x3p-11F), 0x3C02);
  EXPECT_EQ(aclFloatToFloat16(65520), 0x7C00);
}

TEST(Runtime, KnowsTheSizesOfTypes) {
  EXPECT_EQ(aclDataTypeSize(ACL_BF16), 2U);
  EXPECT_EQ(aclDataTypeSize(ACL_COMPLEX128), 16U);
  EXPECT_EQ(aclDataTypeSize(ACL_DT_UNDEFINED), 0U);
}

using Memory = WithStream;

TEST_P(Memory, IsAlignedAndFreedOnce) {
  void* memory = nullptr;
  ASSERT_OK(aclrtMalloc(&memory, 3, ACL_MEM_MALLOC_HUGE_FIRST));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(memory) % 64, 0U);
  EXPECT_TRUE(refused(aclrtFreeHost(memory), 100000, {"hostPtr", "aclrtMallocHost"}));
  EXPECT_OK(aclrtFree(memory));
  EXPECT_TRUE(refused(aclrtFree(memory), 100000, {"devPtr", "not a live"}));
}

TEST_P(Memory, RefusesBadRequests) {
  void* memory = nullptr;
  EXPECT_TRUE(refused(aclrtMalloc(&memory, 0, ACL_MEM_MALLOC_HUGE_FIRST), 100000, {"size is 0"}));
  EXPECT_TRUE(refused(aclrtMallocHost(&memory, 0), 100000, {"size is 0"}));
  EXPECT_TRUE(
      refused(aclrtMalloc(&memory, SIZE_MAX, ACL_MEM_MALLOC_HUGE_FIRST), 207001, {"size is"}));
  EXPECT_TRUE(refused(aclrtMalloc(&memory, 8, static_cast<aclrtMemMallocPolicy>(8)), 100000,
                      {"policy is 8"}));
  EXPECT_TRUE(refused(aclrtFree(nullptr), 100000, {"devPtr is null"}));
  EXPECT_EQ(memory, nullptr);
}

TEST_P(Memory, CopiesAndFillsWithinTheStatedRoom) {
  std::string text = "abcd";
  EXPECT_TRUE(refused(aclrtMemcpy(text.data(), 2, "xyz", 3, ACL_MEMCPY_HOST_TO_HOST), 100000,
                      {"count is 3", "destMax"}));
  EXPECT_TRUE(refused(aclrtMemcpy(text.data(), 4, "xyz", 3, static_cast<aclrtMemcpyKind>(9)),
                      100000, {"kind is 9"}));
  EXPECT_TRUE(refused(aclrtMemset(text.data(), 2, 0, 3), 100000, {"count is 3", "maxCount"}));
  EXPECT_OK(aclrtMemcpy(nullptr, 0, nullptr, 0, ACL_MEMCPY_DEFAULT));
  EXPECT_EQ(text, "abcd");
  void* device = nullptr;
  ASSERT_OK(aclrtMalloc(&device, 3, ACL_MEM_MALLOC_HUGE_FIRST));
  // The memory decides how it is reached, whatever back end a thread has.
  std::thread([&] {
    EXPECT_OK(opgateSetBackend(opgateGetBackendName(0)));
    EXPECT_OK(aclrtMemcpy(device, 3, "xyz", 3, ACL_MEMCPY_HOST_TO_DEVICE));
    EXPECT_OK(aclrtMemset(device, 3, '-', 1));
    EXPECT_OK(aclrtMemcpy(text.data(), 4, device, 3, ACL_MEMCPY_DEVICE_TO_HOST));
  }).join();
  EXPECT_OK(aclrtFree(device));
  EXPECT_EQ(text, "-yzd");
}

OPGATE_ON_EACH_TARGET(Devices);
OPGATE_ON_EACH_TARGET(Memory);

}  // namespace
