// Kernels that negate, as a C++ extension has them: they allocate their results themselves.
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

namespace {

at::Tensor negate(const at::Tensor& given, int64_t surplus) {
  const at::Tensor x = given.contiguous();
  at::Tensor out = at::empty(x.sizes(), x.options());
  for (int64_t i = 0; i < x.numel() + surplus; ++i)
    out.data_ptr<float>()[i] = -x.data_ptr<float>()[i % x.numel()];
  return out;
}

}  // namespace

TORCH_LIBRARY(extension, library) { library.def("negate", negate); }

// For a caller that keeps the interpreter's lock, as one through pybind11 does.
extern "C" __attribute__((visibility("default"))) void allocate_in_threads() {
  at::parallel_for(0, 2, 1, [](int64_t /*first*/, int64_t /*end*/) { (void)at::empty({16}); });
}
