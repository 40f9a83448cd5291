// A call of the delta rule at the sizes of Qwen3-Next, which the kernel benchmarks time.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "acl/acl.h"
#include "aclnnop/aclnn_recurrent_gated_delta_rule.h"
#include "core/generator.h"

namespace opgate {

inline constexpr int64_t kKeyHeads = 16;
inline constexpr int64_t kValueHeads = 32;
inline constexpr int64_t kWidth = 128;

inline void check(int status) {
  if (status != 0) throw std::runtime_error(aclGetRecentErrMsg());
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

class DeviceTensor {
 public:
  DeviceTensor(DType dtype, const Dims& shape, const SourcePtr& values)
      : bytes_(element_count(shape) * element_bytes(dtype)) {
    std::vector<std::byte> image(bytes_);
    values->read({0, element_count(shape)}, image.data());
    check(aclrtMalloc(&data_, bytes_, ACL_MEM_MALLOC_HUGE_FIRST));
    check(aclrtMemcpy(data_, bytes_, image.data(), bytes_, ACL_MEMCPY_HOST_TO_DEVICE));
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
  void* data() const { return data_; }
  std::size_t bytes() const { return bytes_; }

 private:
  std::size_t bytes_;
  void* data_ = nullptr;
  aclTensor* handle_ = nullptr;
};

// Planned once. `slots` has the block of each token.
class DecodeStep {
 public:
  DecodeStep(const DeviceTensor& state, int64_t batch, const std::vector<double>& slots,
             bool per_channel_gate)
      : tokens_(std::ssize(slots)),
        lengths_(
            DType::int32, {batch},
            make_listed_source(DType::int32, std::vector(batch, static_cast<double>(tokens_) /
                                                                    static_cast<double>(batch)))),
        slots_(DType::int32, {tokens_}, make_listed_source(DType::int32, slots)) {
    uint64_t workspace_bytes = 0;
    check(aclnnRecurrentGatedDeltaRuleGetWorkspaceSize(
        query_.get(), key_.get(), value_.get(), beta_.get(), state.get(), lengths_.get(),
        slots_.get(), gate_.get(), per_channel_gate ? key_gate_.get() : nullptr, nullptr, 0.088F,
        out_.get(), &workspace_bytes, &executor_));
    check(aclSetAclOpExecutorRepeatable(executor_));
  }
  DecodeStep(const DecodeStep&) = delete;
  DecodeStep& operator=(const DecodeStep&) = delete;
  ~DecodeStep() { aclDestroyAclOpExecutor(executor_); }

  // On the default stream.
  void launch() const { check(aclnnRecurrentGatedDeltaRule(nullptr, 0, executor_, nullptr)); }

 private:
  // Keys of about unit length keep the state finite over any number of steps.
  static constexpr double kKeySize = 0.153;

  int64_t tokens_;
  DeviceTensor lengths_, slots_;
  DeviceTensor query_{DType::bfloat16, {tokens_, kKeyHeads, kWidth}, -1, 1};
  DeviceTensor key_{DType::bfloat16, {tokens_, kKeyHeads, kWidth}, -kKeySize, kKeySize};
  DeviceTensor value_{DType::bfloat16, {tokens_, kValueHeads, kWidth}, -1, 1};
  DeviceTensor beta_{DType::bfloat16, {tokens_, kValueHeads}, 0.1, 0.9};
  DeviceTensor gate_{DType::float32, {tokens_, kValueHeads}, -0.01, 0};
  DeviceTensor key_gate_{DType::float32, {tokens_, kValueHeads, kWidth}, -0.01, 0};
  DeviceTensor out_{DType::bfloat16, {tokens_, kValueHeads, kWidth}, 0, 0};
  aclOpExecutor* executor_ = nullptr;
};

}  // namespace opgate
