#include "aclnn_api/ops/rms_norm/arguments.h"
#include "aclnn_api/runtime/executor.h"
#include "aclnn_api/runtime/kernels.h"
#include "aclnnop/aclnn_add_rms_norm.h"
#include "aclnnop/aclnn_gemma_rms_norm.h"
#include "aclnnop/aclnn_inplace_add_rms_norm.h"
#include "aclnnop/aclnn_rms_norm.h"

namespace opgate::acl {
namespace {

// What the four forms share. Each gives its tensors in the order of RmsNormArguments::Slot.
class Norm : public Executor {
 protected:
  using enum RmsNormArguments::Slot;
  using Slots = std::array<Operand*, kSlots>;

  // `axes` counts those that are normalised. The rest has been checked.
  void set_up(const Slots& slots, Operand& gamma, std::size_t axes, double epsilon, int status) {
    slots_ = slots;
    gamma_ = &gamma;
    const Operand& x = *slots[kX];
    const std::size_t row_axes = x.rank() - axes;
    Shape rstd_shape(x.shape());
    for (std::size_t axis = row_axes; axis < x.rank(); ++axis) rstd_shape[axis] = 1;
    for (const auto slot : {kResidual, kY, kSum}) {
      slots[slot]->expect_dtype({x.dtype()});
      slots[slot]->expect_dims(x.shape(), "the shape of the first input", status);
    }
    slots[kRstd]->expect_dtype({ACL_FLOAT});
    slots[kRstd]->expect_dims(rstd_shape.dims(), "the input's, with 1 for each axis of gamma",
                              status);
    if (gamma.elements() == 0)
      refuse(status, "gamma has shape ", dims_text(gamma.shape()), "; it must not be empty");
    if (!(epsilon >= 0))
      refuse(status, "epsilon is ", std::to_string(epsilon), "; it must be 0 or more");

    stage_unless_dense(row_axes, {slots[kX], slots[kResidual], slots[kY], slots[kSum]});
    stage_unless_dense(0, {&gamma});
    for (std::size_t axis = 0; axis < row_axes; ++axis) {
      RowSpace<kSlots>::Offsets strides;
      for (std::size_t slot = 0; slot < kSlots; ++slot) strides[slot] = slots[slot]->stride(axis);
      arguments_.space.add_axis(x.dim(axis), strides);
    }
    arguments_.space.columns = gamma.elements();
    arguments_.dtype = x.dtype();
    arguments_.gamma_dtype = gamma.dtype();
    arguments_.epsilon = static_cast<float>(epsilon);
  }

  static std::size_t axes_of(const Operand& gamma, const Operand& x, int status) {
    x.expect_rank(1, kMaxRank, status);
    gamma.expect_rank(1, x.rank(), status);
    gamma.expect_dims(x.shape().last(gamma.rank()), "the input's last axes", status);
    return gamma.rank();
  }

  Operand absent_{"", nullptr, Access::optional_input};
  RmsNormArguments arguments_{.gamma_offset = -0.0F};

 private:
  void launch(Stream& stream) override {
    if (arguments_.space.is_empty()) return;
    for (std::size_t slot = 0; slot < kSlots; ++slot)
      arguments_.space.data[slot] = slots_[slot]->address();
    arguments_.gamma = gamma_->address();
    queue_kernel<&rms_norm_cpu>(stream, arguments_, rms_norm_cuda);
  }

  Slots slots_{};
  Operand* gamma_ = nullptr;
};

template <bool IsGemma>
class RmsNorm final : public Norm {
 public:
  RmsNorm(const aclTensor* x, const aclTensor* gamma, double epsilon, const aclTensor* y,
          const aclTensor* rstd)
      : x_("x", x, Access::input),
        weight_("gamma", gamma, Access::input),
        y_("yOut", y, Access::output),
        rstd_("rstdOut", rstd, Access::output) {
    constexpr int kStatus = ACLNN_ERR_INNER_TILING_ERROR;
    x_.expect_dtype(kFloatTypes);
    weight_.expect_dtype({x_.dtype(), ACL_FLOAT});
    set_up({&x_, &absent_, &y_, &absent_, &rstd_}, weight_, axes_of(weight_, x_, kStatus), epsilon,
           kStatus);
    if (IsGemma) arguments_.gamma_offset = 1;
  }

  std::vector<Operand*> operands() override { return {&x_, &weight_, &y_, &rstd_}; }

 private:
  Operand x_, weight_, y_, rstd_;
};

class AddRmsNorm final : public Norm {
 public:
  AddRmsNorm(const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma, double epsilon,
             const aclTensor* y, const aclTensor* rstd, const aclTensor* sum)
      : x1_("x1", x1, Access::input),
        x2_("x2", x2, Access::input),
        weight_("gamma", gamma, Access::input),
        y_("yOut", y, Access::output),
        rstd_("rstdOut", rstd, Access::optional_output),
        sum_("xOut", sum, rstd != nullptr ? Access::output : Access::optional_output) {
    constexpr int kStatus = ACLNN_ERR_PARAM_INVALID;
    x1_.expect_dtype(kFloatTypes);
    weight_.expect_dtype({x1_.dtype()});
    if (!rstd_.present()) {
      x1_.expect_dtype({ACL_FLOAT16, ACL_BF16});
      x1_.expect_rank(1, kMaxRank);
      weight_.expect_shape({1, x1_.shape().back()}, "(1, the last axis of x1), as rstdOut is null");
    }
    set_up({&x1_, &x2_, &y_, &sum_, &rstd_}, weight_,
           rstd_.present() ? axes_of(weight_, x1_, kStatus) : 1, epsilon, kStatus);
  }

  std::vector<Operand*> operands() override { return {&x1_, &x2_, &weight_, &y_, &rstd_, &sum_}; }

 private:
  Operand x1_, x2_, weight_, y_, rstd_, sum_;
};

class InplaceAddRmsNorm final : public Norm {
 public:
  InplaceAddRmsNorm(const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma,
                    double epsilon, const aclTensor* rstd)
      : x1_("x1Ref", x1, Access::in_place),
        x2_("x2Ref", x2, Access::in_place),
        weight_("gamma", gamma, Access::input),
        rstd_("rstdOut", rstd, Access::output) {
    constexpr int kStatus = ACLNN_ERR_PARAM_INVALID;
    x1_.expect_dtype(kFloatTypes);
    weight_.expect_dtype({x1_.dtype()});
    set_up({&x1_, &x2_, &x1_, &x2_, &rstd_}, weight_, axes_of(weight_, x1_, kStatus), epsilon,
           kStatus);
  }

  std::vector<Operand*> operands() override { return {&x1_, &x2_, &weight_, &rstd_}; }

 private:
  Operand x1_, x2_, weight_, rstd_;
};

}  // namespace

extern "C" {

aclnnStatus aclnnRmsNormGetWorkspaceSize(const aclTensor* x, const aclTensor* gamma, double epsilon,
                                         const aclTensor* yOut, const aclTensor* rstdOut,
                                         uint64_t* workspaceSize, aclOpExecutor** executor) {
  return plan<RmsNorm<false>>(__func__, workspaceSize, executor, x, gamma, epsilon, yOut, rstdOut);
}
OPGATE_DEFINE_EXECUTE(aclnnRmsNorm, RmsNorm<false>)

aclnnStatus aclnnGemmaRmsNormGetWorkspaceSize(const aclTensor* x, const aclTensor* gamma,
                                              double epsilon, const aclTensor* yOut,
                                              const aclTensor* rstdOut, uint64_t* workspaceSize,
                                              aclOpExecutor** executor) {
  return plan<RmsNorm<true>>(__func__, workspaceSize, executor, x, gamma, epsilon, yOut, rstdOut);
}
OPGATE_DEFINE_EXECUTE(aclnnGemmaRmsNorm, RmsNorm<true>)

aclnnStatus aclnnAddRmsNormGetWorkspaceSize(const aclTensor* x1, const aclTensor* x2,
                                            const aclTensor* gamma, double epsilon, aclTensor* yOut,
                                            aclTensor* rstdOut, aclTensor* xOut,
                                            uint64_t* workspaceSize, aclOpExecutor** executor) {
  return plan<AddRmsNorm>(__func__, workspaceSize, executor, x1, x2, gamma, epsilon, yOut, rstdOut,
                          xOut);
}
OPGATE_DEFINE_EXECUTE(aclnnAddRmsNorm, AddRmsNorm)

aclnnStatus aclnnInplaceAddRmsNormGetWorkspaceSize(aclTensor* x1Ref, aclTensor* x2Ref,
                                                   const aclTensor* gamma, double epsilon,
                                                   const aclTensor* rstdOut,
                                                   uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return plan<InplaceAddRmsNorm>(__func__, workspaceSize, executor, x1Ref, x2Ref, gamma, epsilon,
                                 rstdOut);
}
OPGATE_DEFINE_EXECUTE(aclnnInplaceAddRmsNorm, InplaceAddRmsNorm)

}  // extern "C"
}  // namespace opgate::acl
