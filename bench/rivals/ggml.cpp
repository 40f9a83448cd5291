// ggml's CPU back end, in float32, with the graphs that a model would build.
#include <ggml-cpu.h>
#include <ggml.h>

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "task.h"

namespace opgate::rivals {
namespace {

class Ggml final : public Entrant {
 public:
  Ggml(const Task& task, int threads)
      : task_(task),
        context_(ggml_init({.mem_size = std::size_t{1} << 30}), ggml_free),
        graph_(ggml_new_graph(context_.get())) {
    ggml_cpu_init();
    out_ = build();
    ggml_build_forward_expand(graph_, out_);
    ggml_threadpool_params parameters = ggml_threadpool_params_default(threads);
    pool_.reset(ggml_threadpool_new(&parameters));
    plan_ = ggml_graph_plan(graph_, threads, pool_.get());
    work_.resize(plan_.work_size);
    plan_.work_data = work_.data();
  }

  void launch() override {
    if (ggml_graph_compute(graph_, &plan_) != GGML_STATUS_SUCCESS)
      throw std::runtime_error("ggml's graph failed");
  }

  std::vector<float> result() override {
    const auto* first = static_cast<const float*>(out_->data);
    return {first, first + ggml_nelements(out_)};
  }

  void rest() override { ggml_threadpool_pause(pool_.get()); }

 private:
  // Its axes are ours in reverse, unless `sizes` gives others.
  ggml_tensor* given(std::size_t place, Dims sizes = {}) {
    const Operand& operand = task_.operands.at(place);
    if (sizes.empty()) sizes.assign(operand.shape.rbegin(), operand.shape.rend());
    ggml_tensor* tensor = ggml_new_tensor(context_.get(), GGML_TYPE_F32,
                                          static_cast<int>(sizes.size()), sizes.data());
    std::ranges::copy(operand.values, static_cast<float*>(tensor->data));
    return tensor;
  }

  // With its last two axes swapped.
  ggml_tensor* transposed(std::size_t place) {
    const Operand& operand = task_.operands.at(place);
    const int64_t columns = operand.shape.back();
    const int64_t rows = operand.shape[operand.shape.size() - 2];
    const int64_t count = std::ssize(operand.values);
    ggml_tensor* tensor = given(place, {rows, columns, count / rows / columns});
    for (int64_t i = 0; i < count; ++i) {
      const int64_t within = i % (rows * columns);
      static_cast<float*>(tensor->data)[i - within + within % columns * rows + within / columns] =
          operand.values[i];
    }
    return tensor;
  }

  ggml_tensor* turned(std::size_t place, ggml_tensor* positions) {
    ggml_tensor* heads = given(place);
    return ggml_rope_ext_inplace(context_.get(), heads, positions, nullptr,
                                 static_cast<int>(heads->ne[0]), GGML_ROPE_TYPE_NEOX, 0,
                                 kRotaryBase, 1, 0, 1, 0, 0);
  }

  ggml_tensor* build() {
    ggml_context* const c = context_.get();
    const int64_t batch = task_.batch;
    const Dims& shape = task_.operands.front().shape;
    switch (task_.op) {
      case Operator::delta_rule: {
        const Dims tokens{shape[2], shape[1], 1, batch};
        const Dims gates{1, shape[1], 1, batch};
        // The new state follows the output, and is not copied back.
        return ggml_gated_delta_net(c, given(0, tokens), given(1, tokens), given(2, tokens),
                                    given(5, gates), given(3, gates), given(4), 1);
      }
      case Operator::rms_norm:
        return ggml_mul(c, ggml_rms_norm(c, given(0), kEpsilon), given(1));
      case Operator::add_rms_norm:
        return ggml_mul(c, ggml_rms_norm(c, ggml_add(c, given(0), given(1)), kEpsilon), given(2));
      case Operator::swi_glu:
        return ggml_swiglu(c, given(0));
      case Operator::rotary: {
        ggml_tensor* positions = ggml_new_tensor_1d(c, GGML_TYPE_I32, batch);
        auto* const first = static_cast<int32_t*>(positions->data);
        std::iota(first, first + batch, 0);
        ggml_build_forward_expand(graph_, turned(1, positions));
        return turned(0, positions);
      }
      case Operator::convolution: {
        ggml_tensor* state = transposed(2);
        ggml_tensor* window = ggml_concat(c, state, transposed(0), 0);
        ggml_tensor* history = ggml_view_3d(c, window, state->ne[0], state->ne[1], batch,
                                            window->nb[1], window->nb[2], sizeof(float));
        ggml_build_forward_expand(graph_, ggml_cpy(c, history, state));
        return ggml_silu(c, ggml_ssm_conv(c, window, transposed(1)));
      }
      case Operator::add:
        break;
    }
    return ggml_add(c, given(0), given(1));
  }

  const Task& task_;
  std::unique_ptr<ggml_context, decltype(&ggml_free)> context_;
  std::unique_ptr<ggml_threadpool, decltype(&ggml_threadpool_free)> pool_{nullptr,
                                                                          ggml_threadpool_free};
  ggml_cgraph* graph_;
  ggml_tensor* out_ = nullptr;
  ggml_cplan plan_{};
  std::vector<uint8_t> work_;
};

}  // namespace

std::unique_ptr<Entrant> enter_ggml(const Task& task, int threads) {
  return std::make_unique<Ggml>(task, threads);
}

}  // namespace opgate::rivals
