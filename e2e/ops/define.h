// Registers an operator.
#pragma once

#include <torch/library.h>

#include "e2e/ops/acl_call.h"

namespace opgate::torch_ops {

using at::Tensor;
using Optional = std::optional<Tensor>;

// The meta kernel keeps sizes symbolic. The real kernel makes its outputs with it too.
template <auto Run, auto Meta>
void define(torch::Library& library, const std::string& name, const char* signature) {
  library.def((name + signature).c_str(), {at::Tag::pt2_compliant_tag});
  for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA})
    library.impl(name.c_str(), key, TORCH_FN(Run));
  library.impl(name.c_str(), c10::DispatchKey::Meta, TORCH_FN(Meta));
}

// Row-major, whatever the strides of the model.
inline Tensor dense_like(const Tensor& model) {
  return new_output(model.sym_sizes(), model.options());
}

}  // namespace opgate::torch_ops
