#include <cmath>
#include <deque>
#include <numeric>

#include "../decode_step.h"
#include "aclnnop/aclnn_add.h"
#include "aclnnop/aclnn_add_rms_norm.h"
#include "aclnnop/aclnn_apply_rotary_pos_emb.h"
#include "aclnnop/aclnn_causal_conv1d_update.h"
#include "aclnnop/aclnn_rms_norm.h"
#include "aclnnop/aclnn_swi_glu.h"
#include "opgate_ext.h"
#include "task.h"

namespace opgate::rivals {
namespace {

class Ours final : public Entrant {
 public:
  // For the delta rule, the dtype is that of the state.
  Ours(const Task& task, DType dtype) : task_(task), dtype_(dtype) {
    check(opgateWrapStream(nullptr, &stream_));
    check(plan());
    check(aclSetAclOpExecutorRepeatable(executor_));
  }
  Ours(const Ours&) = delete;
  Ours& operator=(const Ours&) = delete;
  ~Ours() override {
    aclDestroyAclOpExecutor(executor_);
    aclrtDestroyStream(stream_);
  }

  void launch() override { check(execute_(nullptr, 0, executor_, stream_)); }

  std::vector<float> result() override {
    const DType dtype = task_.op == Operator::delta_rule ? DType::bfloat16 : dtype_;
    std::vector<float> values(tensors_.front().bytes() / element_bytes(dtype));
    for (int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = static_cast<float>(load_element(dtype, tensors_.front().data(), i));
    return values;
  }

 private:
  aclTensor* made(DType dtype, const Dims& shape, const std::vector<double>& values = {0}) {
    return tensors_.emplace_back(dtype, shape, make_listed_source(dtype, values)).get();
  }

  aclTensor* given(std::size_t place, DType dtype) {
    const Operand& operand = task_.operands.at(place);
    return made(dtype, operand.shape, {operand.values.begin(), operand.values.end()});
  }

  aclTensor* given(std::size_t place) { return given(place, dtype_); }

  aclTensor* rotary_table(double phase) {
    std::vector<double> values(task_.batch * kWidth);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const int64_t row = i / kWidth;
      const double power = -2.0 * static_cast<double>(i % (kWidth / 2)) / kWidth;
      values[i] = std::cos(static_cast<double>(row) * std::pow(kRotaryBase, power) - phase);
    }
    return made(dtype_, {task_.batch, 1, kWidth}, values);
  }

  // It is the first tensor.
  aclTensor* made_result() {
    const Dims& shape = task_.operands.front().shape;
    if (task_.op == Operator::rotary) return given(0);
    if (task_.op == Operator::swi_glu) return made(dtype_, {shape[0], shape[1] / 2});
    return made(task_.op == Operator::delta_rule ? DType::bfloat16 : dtype_, shape);
  }

  aclnnStatus plan() {
    const int64_t batch = task_.batch;
    const Dims& shape = task_.operands.front().shape;
    uint64_t bytes = 0;
    std::vector<double> rows(batch);
    std::iota(rows.begin(), rows.end(), 0);
    aclTensor* const out = made_result();
    switch (task_.op) {
      case Operator::delta_rule:
        execute_ = aclnnRecurrentGatedDeltaRule;
        return aclnnRecurrentGatedDeltaRuleGetWorkspaceSize(
            given(0, DType::bfloat16), given(1, DType::bfloat16), given(2, DType::bfloat16),
            given(3, DType::bfloat16), given(4), made(DType::int32, {batch}, {1}),
            made(DType::int32, {batch}, rows), given(5, DType::float32), nullptr, nullptr,
            1 / std::sqrt(float{kWidth}), out, &bytes, &executor_);
      case Operator::rms_norm:
        execute_ = aclnnRmsNorm;
        return aclnnRmsNormGetWorkspaceSize(given(0), given(1), kEpsilon, out,
                                            made(DType::float32, {batch, 1}), &bytes, &executor_);
      case Operator::add_rms_norm:
        execute_ = aclnnAddRmsNorm;
        return aclnnAddRmsNormGetWorkspaceSize(given(0), given(1), given(2), kEpsilon, out,
                                               made(DType::float32, {batch, 1}),
                                               made(dtype_, shape), &bytes, &executor_);
      case Operator::swi_glu:
        execute_ = aclnnSwiGlu;
        return aclnnSwiGluGetWorkspaceSize(given(0), -1, out, &bytes, &executor_);
      case Operator::rotary:
        execute_ = aclnnApplyRotaryPosEmb;
        return aclnnApplyRotaryPosEmbGetWorkspaceSize(
            out, given(1), rotary_table(0), rotary_table(std::acos(0)), 4, &bytes, &executor_);
      case Operator::convolution:
        execute_ = aclnnCausalConv1dUpdate;
        return aclnnCausalConv1dUpdateGetWorkspaceSize(given(0), given(1), given(2), nullptr,
                                                       nullptr, nullptr, nullptr, nullptr, nullptr,
                                                       "silu", -1, -1, out, &bytes, &executor_);
      case Operator::add:
        break;
    }
    float one = 1;
    const std::unique_ptr<aclScalar, decltype(&aclDestroyScalar)> alpha(
        aclCreateScalar(&one, ACL_FLOAT), aclDestroyScalar);
    execute_ = aclnnAdd;
    return aclnnAddGetWorkspaceSize(given(0), given(1), alpha.get(), out, &bytes, &executor_);
  }

  const Task& task_;
  DType dtype_;
  std::deque<DeviceTensor> tensors_;
  aclrtStream stream_ = nullptr;
  aclOpExecutor* executor_ = nullptr;
  decltype(&aclnnAdd) execute_ = nullptr;
};

}  // namespace

std::unique_ptr<Entrant> enter_opgate(const Task& task, DType dtype) {
  return std::make_unique<Ours>(task, dtype);
}

}  // namespace opgate::rivals
