#include <algorithm>

#include "aclnn_api/ops/add/host_floats.h"
#include "aclnn_api/runtime/dtypes.h"
#include "aclnn_api/runtime/executor.h"
#include "aclnn_api/runtime/kernels.h"
#include "aclnnop/aclnn_add.h"

namespace opgate::acl {
namespace {

// In the order of promotion: of two types the later one holds both, with three exceptions.
constexpr std::initializer_list<aclDataType> kAddTypes{
    ACL_BOOL,    ACL_UINT8, ACL_INT8,  ACL_INT16,  ACL_INT32,     ACL_INT64,
    ACL_FLOAT16, ACL_BF16,  ACL_FLOAT, ACL_DOUBLE, ACL_COMPLEX64, ACL_COMPLEX128};

auto rank_of(aclDataType dtype) { return std::ranges::find(kAddTypes, dtype); }

aclDataType promote(aclDataType a, aclDataType b) {
  if (rank_of(a) > rank_of(b)) std::swap(a, b);
  if (a == ACL_UINT8 && b == ACL_INT8) return ACL_INT16;
  if (a == ACL_FLOAT16 && b == ACL_BF16) return ACL_FLOAT;
  return a == ACL_DOUBLE && b == ACL_COMPLEX64 ? ACL_COMPLEX128 : b;
}

// Booleans, integers, real floats and complex ones. A cast must not go down.
int kind_of(aclDataType dtype) {
  return static_cast<int>(
      std::ranges::count_if(std::array{ACL_UINT8, ACL_FLOAT16, ACL_COMPLEX64},
                            [&](aclDataType first) { return rank_of(dtype) >= rank_of(first); }));
}

template <bool InPlace>
class Add final : public Executor {
 public:
  Add(const aclTensor* self, const aclTensor* other, const aclScalar* alpha, const aclTensor* out)
      : self_(InPlace ? "selfRef" : "self", self, InPlace ? Access::in_place : Access::input),
        other_("other", other, Access::input),
        out_("out", out, InPlace ? Access::optional_output : Access::output) {
    require_pointer(alpha, "alpha", ACLNN_ERR_PARAM_NULLPTR);
    for (const Operand* operand : {&self_, &other_, &out_}) {
      operand->expect_dtype(kAddTypes);
      operand->expect_rank(0, kMaxRank);
    }
    read_types(*Handles<Scalar>::get(alpha, "alpha"));
    broadcast();
  }

  std::vector<Operand*> operands() override {
    if (InPlace) return {&self_, &other_};
    return {&self_, &other_, &out_};
  }

 private:
  Operand& result() { return InPlace ? self_ : out_; }

  void read_types(const Scalar& alpha) {
    const aclDataType promoted = promote(self_.dtype(), other_.dtype());
    if (kind_of(promoted) > kind_of(result().dtype()))
      refuse(ACLNN_ERR_PARAM_INVALID, result().name(), " has dtype ", dtype_name(result().dtype()),
             ", to which a sum in ", dtype_name(promoted), " cannot be cast");
    if (rank_of(alpha.dtype) == kAddTypes.end() ||
        kind_of(alpha.dtype) > std::max(kind_of(promoted), 1))
      refuse(ACLNN_ERR_PARAM_INVALID, "alpha has dtype ", dtype_name(alpha.dtype),
             ", which cannot be cast to ", dtype_name(promoted));
    arguments_.dtypes = {self_.dtype(), other_.dtype(), result().dtype()};
    arguments_.promoted = promoted;
    arguments_.alpha = read_number<HostFloats>(alpha.dtype, alpha.value.data(), 0);
  }

  void broadcast() {
    const std::size_t rank = std::max(self_.rank(), other_.rank());
    // The size and the stride of an input along an axis of the result.
    const auto along = [&](const Operand& operand, std::size_t axis) {
      const std::size_t own = axis + operand.rank() - rank;
      if (axis + operand.rank() < rank || operand.dim(own) == 1)
        return std::pair<int64_t, int64_t>(1, 0);
      return std::pair(operand.dim(own), operand.stride(own));
    };
    Shape shape;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const int64_t left = along(self_, axis).first;
      const int64_t right = along(other_, axis).first;
      if (left != right && left != 1 && right != 1)
        refuse(ACLNN_ERR_PARAM_INVALID, "other has shape ", dims_text(other_.shape()),
               "; it must broadcast with ", dims_text(self_.shape()));
      shape.push_back(left == 1 ? right : left);
    }
    result().expect_dims(shape.dims(), "the broadcast shape");
    for (std::size_t axis = 0; axis < rank; ++axis)
      arguments_.space.add_axis(shape[axis], {along(self_, axis).second, along(other_, axis).second,
                                              result().stride(axis)});
    arguments_.steps = arguments_.space.take_columns();
  }

  void launch(Stream& stream) override {
    if (arguments_.space.is_empty()) return;
    arguments_.space.data = {self_.address(), other_.address(), result().address()};
    queue_kernel<&add_cpu>(stream, arguments_, add_cuda);
  }

  Operand self_, other_, out_;
  AddArguments arguments_{};
};

}  // namespace

extern "C" {

aclnnStatus aclnnAddGetWorkspaceSize(const aclTensor* self, const aclTensor* other,
                                     const aclScalar* alpha, aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor) {
  return plan<Add<false>>(__func__, workspaceSize, executor, self, other, alpha, out);
}
OPGATE_DEFINE_EXECUTE(aclnnAdd, Add<false>)

aclnnStatus aclnnInplaceAddGetWorkspaceSize(const aclTensor* selfRef, const aclTensor* other,
                                            const aclScalar* alpha, uint64_t* workspaceSize,
                                            aclOpExecutor** executor) {
  return plan<Add<true>>(__func__, workspaceSize, executor, selfRef, other, alpha, nullptr);
}
OPGATE_DEFINE_EXECUTE(aclnnInplaceAdd, Add<true>)

}  // extern "C"
}  // namespace opgate::acl
