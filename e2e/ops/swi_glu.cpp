#include "aclnnop/aclnn_swi_glu.h"
#include "e2e/ops/define.h"

namespace opgate::torch_ops::swi_glu {
namespace {

Tensor make_output(const Tensor& x, int64_t dim) {
  TORCH_CHECK(x.dim() > 0, "self has rank 0; it must have an axis to split");
  TORCH_CHECK(dim >= -x.dim() && dim < x.dim(), "dim is ", dim, "; it must be from ", -x.dim(),
              " to ", x.dim() - 1);
  c10::SymDimVector shape(x.sym_sizes().begin(), x.sym_sizes().end());
  c10::SymInt& size = shape[(dim + x.dim()) % x.dim()];
  TORCH_SYM_CHECK((size % 2).sym_eq(0), "self has size ", size, " along dim; it must be even");
  size /= 2;
  return new_output(shape, x.options());
}

Tensor run(const Tensor& x, int64_t dim) {
  Tensor out = make_output(x, dim);
  call(aclnnSwiGluGetWorkspaceSize, aclnnSwiGlu, Descriptor("self", x), dim,
       Descriptor("out", out));
  return out;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(opgate, library) {
  define<run, make_output>(library, "swi_glu", "(Tensor self, int dim=-1) -> Tensor");
}

}  // namespace opgate::torch_ops::swi_glu
