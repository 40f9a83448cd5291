#include <ATen/ExpandUtils.h>

#include "aclnnop/aclnn_add.h"
#include "e2e/ops/define.h"

namespace opgate::torch_ops::add {
namespace {

// A tensor of rank 0 counts in promotion as any other does, unlike in torch.add.
Tensor make_output(const Tensor& self, const Tensor& other, const at::Scalar& /*alpha*/) {
  return new_output(
      at::infer_size_symdimvector(self.sym_sizes(), other.sym_sizes()),
      self.options().dtype(c10::promoteTypes(self.scalar_type(), other.scalar_type())));
}

Tensor run(const Tensor& self, const Tensor& other, const at::Scalar& alpha) {
  Tensor out = make_output(self, other, alpha);
  call(aclnnAddGetWorkspaceSize, aclnnAdd, Descriptor("self", self), Descriptor("other", other),
       ScalarDescriptor(alpha), Descriptor("out", out));
  return out;
}

void no_output(const Tensor& /*self*/, const Tensor& /*other*/, const at::Scalar& /*alpha*/) {}

void run_inplace(const Tensor& self, const Tensor& other, const at::Scalar& alpha) {
  call(aclnnInplaceAddGetWorkspaceSize, aclnnInplaceAdd,
       Updated("self", self, /*is_elementwise=*/true), Descriptor("other", other),
       ScalarDescriptor(alpha));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(opgate, library) {
  define<run, make_output>(library, "add",
                           "(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor");
  define<run_inplace, no_output>(library, "inplace_add",
                                 "(Tensor(a!) self, Tensor other, *, Scalar alpha=1) -> ()");
}

}  // namespace opgate::torch_ops::add
