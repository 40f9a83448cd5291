#include "aclnnop/aclnn_add_rms_norm.h"
#include "aclnnop/aclnn_gemma_rms_norm.h"
#include "aclnnop/aclnn_inplace_add_rms_norm.h"
#include "aclnnop/aclnn_rms_norm.h"
#include "e2e/ops/define.h"

namespace opgate::torch_ops::rms_norm {
namespace {

Tensor make_rstd(const Tensor& x, const Tensor& gamma) {
  TORCH_CHECK(gamma.dim() <= x.dim(), "gamma has shape ", gamma.sym_sizes(),
              "; it must be the last axes of ", x.sym_sizes());
  c10::SymDimVector shape(x.sym_sizes().begin(), x.sym_sizes().end());
  std::fill_n(shape.rbegin(), gamma.dim(), 1);
  return new_output(shape, x.options().dtype(at::kFloat));
}

std::tuple<Tensor, Tensor> make_outputs(const Tensor& x, const Tensor& gamma, double /*epsilon*/) {
  return {dense_like(x), make_rstd(x, gamma)};
}

template <auto Plan, auto Execute>
std::tuple<Tensor, Tensor> run(const Tensor& x, const Tensor& gamma, double epsilon) {
  auto outputs = make_outputs(x, gamma, epsilon);
  const auto& [y, rstd] = outputs;
  call(Plan, Execute, Descriptor("self", x), Descriptor("gamma", gamma), epsilon,
       Descriptor("y", y), Descriptor("rstd", rstd));
  return outputs;
}

std::tuple<Tensor, Tensor, Tensor> make_add_outputs(const Tensor& x1, const Tensor& /*x2*/,
                                                    const Tensor& gamma, double /*epsilon*/) {
  return {dense_like(x1), make_rstd(x1, gamma), dense_like(x1)};
}

std::tuple<Tensor, Tensor, Tensor> run_add(const Tensor& x1, const Tensor& x2, const Tensor& gamma,
                                           double epsilon) {
  auto outputs = make_add_outputs(x1, x2, gamma, epsilon);
  const auto& [y, rstd, sum] = outputs;
  call(aclnnAddRmsNormGetWorkspaceSize, aclnnAddRmsNorm, Descriptor("x1", x1), Descriptor("x2", x2),
       Descriptor("gamma", gamma), epsilon, Descriptor("y", y), Descriptor("rstd", rstd),
       Descriptor("x", sum));
  return outputs;
}

Tensor make_inplace_output(const Tensor& x1, const Tensor& /*x2*/, const Tensor& gamma,
                           double /*epsilon*/) {
  return make_rstd(x1, gamma);
}

Tensor run_inplace(const Tensor& x1, const Tensor& x2, const Tensor& gamma, double epsilon) {
  Tensor rstd = make_rstd(x1, gamma);
  call(aclnnInplaceAddRmsNormGetWorkspaceSize, aclnnInplaceAddRmsNorm, Updated("x1", x1),
       Updated("x2", x2), Descriptor("gamma", gamma), epsilon, Descriptor("rstd", rstd));
  return rstd;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(opgate, library) {
  const char* signature = "(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)";
  define<run<aclnnRmsNormGetWorkspaceSize, aclnnRmsNorm>, make_outputs>(library, "rms_norm",
                                                                        signature);
  define<run<aclnnGemmaRmsNormGetWorkspaceSize, aclnnGemmaRmsNorm>, make_outputs>(
      library, "gemma_rms_norm", signature);
  define<run_add, make_add_outputs>(
      library, "add_rms_norm",
      "(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor, Tensor)");
  define<run_inplace, make_inplace_output>(
      library, "inplace_add_rms_norm",
      "(Tensor(a!) x1, Tensor(b!) x2, Tensor gamma, float epsilon=1e-06) -> Tensor");
}

}  // namespace opgate::torch_ops::rms_norm
