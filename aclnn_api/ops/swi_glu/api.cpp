#include "aclnn_api/ops/swi_glu/arguments.h"
#include "aclnn_api/runtime/executor.h"
#include "aclnn_api/runtime/kernels.h"
#include "aclnnop/aclnn_swi_glu.h"

namespace opgate::acl {
namespace {

class SwiGlu final : public Executor {
 public:
  SwiGlu(const aclTensor* x, int64_t dim, const aclTensor* out)
      : x_("x", x, Access::input), out_("out", out, Access::output) {
    x_.expect_dtype(kFloatTypes);
    out_.expect_dtype({x_.dtype()});
    x_.expect_rank(1, kMaxRank);
    const auto rank = static_cast<int64_t>(x_.rank());
    expect_within(dim, -rank, rank - 1, "dim");
    split_ = dim < 0 ? dim + rank : dim;
    if (x_.dim(split_) % 2 != 0)
      refuse(ACLNN_ERR_PARAM_INVALID, "x has shape ", dims_text(x_.shape()), "; axis ", split_,
             " must be even");
    Shape shape(x_.shape());
    shape[split_] /= 2;
    out_.expect_dims(shape.dims(), "that of x with dim halved");

    stage_unless_dense(split_, {&x_, &out_});
    for (std::size_t axis = 0; axis < split_; ++axis)
      arguments_.space.add_axis(x_.dim(axis),
                                {x_.stride(axis), x_.stride(axis), out_.stride(axis)});
    arguments_.space.columns = out_.elements(split_);
    arguments_.dtype = x_.dtype();
  }

  std::vector<Operand*> operands() override { return {&x_, &out_}; }

 private:
  void launch(Stream& stream) override {
    auto& space = arguments_.space;
    if (space.is_empty()) return;
    auto* const x = static_cast<std::byte*>(x_.address());
    space.data = {x, x + space.columns * aclDataTypeSize(x_.dtype()), out_.address()};
    queue_kernel<&swi_glu_cpu>(stream, arguments_, swi_glu_cuda);
  }

  Operand x_, out_;
  std::size_t split_ = 0;
  SwiGluArguments arguments_{};
};

}  // namespace

extern "C" {

aclnnStatus aclnnSwiGluGetWorkspaceSize(const aclTensor* x, int64_t dim, const aclTensor* out,
                                        uint64_t* workspaceSize, aclOpExecutor** executor) {
  return plan<SwiGlu>(__func__, workspaceSize, executor, x, dim, out);
}
OPGATE_DEFINE_EXECUTE(aclnnSwiGlu, SwiGlu)

}  // extern "C"
}  // namespace opgate::acl
