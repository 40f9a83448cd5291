// The operator from C++, through the LibTorch dispatcher. Linking opgate::torch registers it.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include <cstdio>

int main() try {
  // One token and one head, with Dk = Dv = 2.
  const auto row = [](float a, float b) {
    return at::tensor({a, b}).to(at::kBFloat16).view({1, 1, 2});
  };
  const at::Tensor beta = at::tensor(0.5F).to(at::kBFloat16).view({1, 1});
  const at::Tensor state = at::zeros({1, 1, 2, 2});
  const c10::IValue none;

  // The arguments go in the schema's order, keyword-only ones included. The result replaces them.
  torch::jit::Stack stack{/*query*/ row(1, 1),
                          /*key*/ row(1, 0),
                          /*value*/ row(4, 8),
                          state,
                          beta,
                          /*scale*/ 1.0,
                          /*actual_seq_lengths*/ at::tensor(1),
                          /*ssm_state_indices*/ at::tensor(0),
                          /*num_accepted_tokens*/ none,
                          /*g*/ none,
                          /*gk*/ none};
  c10::Dispatcher::singleton()
      .findSchemaOrThrow("opgate::recurrent_gated_delta_rule", "")
      .callBoxed(stack);
  const at::Tensor out = stack.front().toTensor().flatten();

  // The key's column of the state went half of the way to the value, in place.
  std::printf("out = [%g, %g]\n", out[0].item<double>(), out[1].item<double>());
  return out.equal(row(2, 4).flatten()) &&
                 state.flatten().equal(at::tensor({2.0F, 0.0F, 4.0F, 0.0F}))
             ? 0
             : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
