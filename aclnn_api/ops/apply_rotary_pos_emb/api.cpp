#include "aclnn_api/ops/apply_rotary_pos_emb/arguments.h"
#include "aclnn_api/runtime/executor.h"
#include "aclnn_api/runtime/kernels.h"
#include "aclnnop/aclnn_apply_rotary_pos_emb.h"
#include "aclnnop/aclnn_apply_rotary_pos_emb_v2.h"

namespace opgate::acl {
namespace {

constexpr int64_t kMaxHeadWidth = 1024;

struct AxisOrder {
  const char* axes;
  std::size_t rank, head;
  std::size_t batch;  // the head's where there is none
};
constexpr std::array<AxisOrder, 4> kLayouts{{{"(B, S, N, D)", 4, 2, 0},
                                             {"(S, B, N, D)", 4, 2, 1},
                                             {"(B, N, S, D)", 4, 1, 0},
                                             {"(T, N, D)", 3, 1, 1}}};

template <int Version>
class Rotary final : public Executor {
 public:
  Rotary(const aclTensor* query, const aclTensor* key, const aclTensor* cos, const aclTensor* sin,
         int64_t layout, const char* mode)
      : query_("queryRef", query, Access::in_place),
        key_("keyRef", key, Access::in_place),
        cos_("cos", cos, Access::input),
        sin_("sin", sin, Access::input) {
    expect_within(layout, 1, 4, "layout");
    const AxisOrder& order = kLayouts.at(layout - 1);
    query_.expect_dtype(kFloatTypes);
    for (const Operand* operand : {&query_, &key_, &cos_, &sin_}) {
      operand->expect_dtype({query_.dtype()});
      operand->expect_rank(order.rank, order.axes);
    }
    check_shapes(order);
    choose_pairs(mode != nullptr ? mode : "half");

    stage_unless_dense(order.rank - 1, {&query_, &key_, &cos_, &sin_});
    for (std::size_t axis = 0; axis + 1 < order.rank; ++axis) {
      const int64_t varies = cos_.dim(axis) == 1 ? 0 : 1;
      if (axis != order.head)
        arguments_.space.add_axis(
            query_.dim(axis), {query_.stride(axis), key_.stride(axis), varies * cos_.stride(axis),
                               varies * sin_.stride(axis)});
    }
    arguments_.space.columns = cos_.shape().back();
    arguments_.heads = {query_.dim(order.head), key_.dim(order.head)};
    arguments_.head_strides = {query_.stride(order.head), key_.stride(order.head)};
    arguments_.dtype = query_.dtype();
  }

  std::vector<Operand*> operands() override { return {&query_, &key_, &cos_, &sin_}; }

 private:
  void check_shapes(const AxisOrder& order) const {
    expect_within(query_.shape().back(), 2, kMaxHeadWidth, "D (the last axis of queryRef)");
    expect_within(cos_.shape().back(), 2, query_.shape().back(), "R (the last axis of cos)");
    for (const Operand* operand : {&query_, &key_})
      expect_within(operand->dim(order.head), 1, INT32_MAX, "a number of heads");
    Shape shape(query_.shape());
    shape[order.head] = key_.dim(order.head);
    key_.expect_dims(shape.dims(), "that of queryRef, but for the heads");
    shape[order.head] = 1;
    shape[order.rank - 1] = cos_.shape().back();
    if (cos_.dim(order.batch) == 1) shape[order.batch] = 1;
    cos_.expect_dims(shape.dims(), "that of queryRef, with one head of R channels");
    sin_.expect_dims(shape.dims(), "that of cos");
  }

  void choose_pairs(std::string_view mode) {
    if (mode != "half" && mode != "interleave" && mode != "quarter")
      refuse(ACLNN_ERR_PARAM_INVALID, "rotaryMode is '", mode.substr(0, 40),
             "'; it must be half, interleave or quarter");
    const int64_t parts = mode == "quarter" ? 4 : 2;
    for (const Operand* operand : {&query_, &cos_}) {
      if (operand->shape().back() % parts != 0)
        refuse(ACLNN_ERR_PARAM_INVALID, operand->name(), " has shape ", dims_text(operand->shape()),
               "; its last axis must be a multiple of ", parts);
    }
    arguments_.distance = mode == "interleave" ? 1 : cos_.shape().back() / parts;
  }

  void launch(Stream& stream) override {
    if (arguments_.space.is_empty()) return;
    arguments_.space.data = {query_.address(), key_.address(), cos_.address(), sin_.address()};
    queue_kernel<&apply_rotary_pos_emb_cpu>(stream, arguments_, apply_rotary_pos_emb_cuda);
  }

  Operand query_, key_, cos_, sin_;
  RotaryArguments arguments_{};
};

}  // namespace

extern "C" {

aclnnStatus aclnnApplyRotaryPosEmbGetWorkspaceSize(aclTensor* queryRef, aclTensor* keyRef,
                                                   const aclTensor* cos, const aclTensor* sin,
                                                   int64_t layout, uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return plan<Rotary<1>>(__func__, workspaceSize, executor, queryRef, keyRef, cos, sin, layout,
                         nullptr);
}
OPGATE_DEFINE_EXECUTE(aclnnApplyRotaryPosEmb, Rotary<1>)

// NOLINTNEXTLINE(readability-non-const-parameter): the interface has it so
aclnnStatus aclnnApplyRotaryPosEmbV2GetWorkspaceSize(aclTensor* queryRef, aclTensor* keyRef,
                                                     const aclTensor* cos, const aclTensor* sin,
                                                     int64_t layout, char* rotaryMode,
                                                     uint64_t* workspaceSize,
                                                     aclOpExecutor** executor) {
  return plan<Rotary<2>>(__func__, workspaceSize, executor, queryRef, keyRef, cos, sin, layout,
                         rotaryMode);
}
OPGATE_DEFINE_EXECUTE(aclnnApplyRotaryPosEmbV2, Rotary<2>)

}  // extern "C"
}  // namespace opgate::acl
