// What the tests of the C API share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <future>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "acl/acl.h"
#include "aclnnop/aclnn_recurrent_gated_delta_rule.h"
#include "opdev/op_errno.h"
#include "opgate_ext.h"
#include "targets.h"

#define ASSERT_OK(call) ASSERT_EQ(call, 0) << recent_error()
#define EXPECT_OK(call) EXPECT_EQ(call, 0) << recent_error()

inline std::string recent_error() {
  const char* message = aclGetRecentErrMsg();
  return message != nullptr ? message : "";
}

// The call gave this status, and its message holds all of these parts.
inline testing::AssertionResult refused(int status, int expected,
                                        std::initializer_list<const char*> parts) {
  const std::string message = recent_error();
  bool fits = status == expected;
  for (const char* part : parts) fits = fits && message.find(part) != std::string::npos;
  return testing::AssertionResult(fits) << "the status is " << status << ": " << message;
}

// Memory that both the test and the target's kernels can reach, until the test ends. It is taken in
// advance, since allocating may wait for a stream that is blocked.
class Reachable {
 public:
  static constexpr std::size_t kBytes = std::size_t{4} << 20;

  static void use(void* block) {
    block_ = static_cast<std::byte*>(block);
    used_ = 0;
  }

  template <class Element>
  static std::span<Element> array(std::size_t count, Element value = {}) {
    const std::size_t bytes = (count * sizeof(Element) + 15) / 16 * 16;
    const std::size_t start = used_.fetch_add(bytes);
    if (block_ == nullptr || start + bytes > kBytes) std::abort();
    const std::span elements(reinterpret_cast<Element*>(block_ + start), count);
    std::ranges::fill(elements, value);
    return elements;
  }

  template <class Element>
  static Element& one(Element value = {}) {
    return array(1, value).front();
  }

 private:
  static inline std::byte* block_ = nullptr;
  static inline std::atomic<std::size_t> used_{0};
};

class WithStream : public OnTarget {
 protected:
  void SetUp() override {
    OnTarget::SetUp();
    if (!is_running()) return;
    ASSERT_OK(aclrtSetDevice(0));
    ASSERT_OK(aclrtCreateStream(&stream));
    ASSERT_OK(aclrtMallocHost(&reachable_, Reachable::kBytes));
    Reachable::use(reachable_);
  }
  void TearDown() override {
    if (!is_running()) return;
    EXPECT_OK(aclrtDestroyStream(stream));
    EXPECT_OK(aclrtFreeHost(reachable_));
    EXPECT_OK(aclrtResetDevice(0));
  }

  aclrtStream stream = nullptr;

 private:
  void* reachable_ = nullptr;
};

// Holds a stream's later work back until it is released.
class Blockage {
 public:
  explicit Blockage(aclrtStream stream) {
    auto* const signal = new std::future<void>(released_.get_future());
    EXPECT_OK(opgateLaunchHostFunc(
        stream,
        [](void* data) {
          const std::unique_ptr<std::future<void>> owned(static_cast<std::future<void>*>(data));
          owned->wait();
        },
        signal));
  }

  // Destruction releases it too.
  void release() { released_.set_value(); }

 private:
  std::promise<void> released_;
};

inline aclTensor* make_tensor(const std::vector<int64_t>& shape, aclDataType dtype, void* data) {
  return aclCreateTensor(shape.data(), shape.size(), dtype, nullptr, 0, ACL_FORMAT_ND, shape.data(),
                         shape.size(), data);
}

// A delta rule on one number. Each launch takes the state half of the way to the value, so from 0
// it goes to 8, 12, 14 and 15, and shows how many launches there were. The output is the new state.
struct Halver {
  enum Slot : std::uint8_t {
    kQuery,
    kKey,
    kValue,
    kBeta,
    kState,
    kLengths,
    kSlots,
    kGate,
    kKeyGate,
    kAccepted,
    kOut
  };

  Halver() = default;
  Halver(const Halver&) = delete;
  Halver& operator=(const Halver&) = delete;
  ~Halver() {
    for (const aclTensor* tensor : tensors) aclDestroyTensor(tensor);
  }

  void replace(Slot slot, aclTensor* tensor) {
    aclDestroyTensor(std::exchange(tensors.at(slot), tensor));
  }

  aclnnStatus plan() {
    const auto& t = tensors;
    return aclnnRecurrentGatedDeltaRuleGetWorkspaceSize(t[0], t[1], t[2], t[3], t[4], t[5], t[6],
                                                        t[7], t[8], t[9], 1.0F, t[10],
                                                        &workspace_bytes, &executor);
  }

  aclnnStatus launch(aclrtStream stream) const {
    return aclnnRecurrentGatedDeltaRule(nullptr, workspace_bytes, executor, stream);
  }

  aclFloat16& one = Reachable::one(aclFloatToFloat16(1));
  aclFloat16& value = Reachable::one(aclFloatToFloat16(16));
  aclFloat16& beta = Reachable::one(aclFloatToFloat16(0.5F));
  aclFloat16& out = Reachable::one<aclFloat16>();
  float& state = Reachable::one<float>();
  int32_t& length = Reachable::one<int32_t>(1);
  int32_t& block = Reachable::one<int32_t>();
  std::array<aclTensor*, 11> tensors{make_tensor({1, 1, 1}, ACL_FLOAT16, &one),
                                     make_tensor({1, 1, 1}, ACL_FLOAT16, &one),
                                     make_tensor({1, 1, 1}, ACL_FLOAT16, &value),
                                     make_tensor({1, 1}, ACL_FLOAT16, &beta),
                                     make_tensor({1, 1, 1, 1}, ACL_FLOAT, &state),
                                     make_tensor({1}, ACL_INT32, &length),
                                     make_tensor({1}, ACL_INT32, &block),
                                     nullptr,
                                     nullptr,
                                     nullptr,
                                     make_tensor({1, 1, 1}, ACL_FLOAT16, &out)};
  uint64_t workspace_bytes = 0;
  aclOpExecutor* executor = nullptr;
};
