// oneDNN's primitives, in float32. It has no delta rule, rotary embedding or convolution update.
#include <array>
#include <oneapi/dnnl/dnnl.hpp>

#include "task.h"

namespace opgate::rivals {
namespace {

using dnnl::memory;

class OneDnn final : public Entrant {
 public:
  explicit OneDnn(const Task& task) : operands_(task.operands), stream_(engine_) {
    const bool is_halved = task.op == Operator::swi_glu;
    const memory::dims shape{task.batch, operands_[0].shape[1] / (is_halved ? 2 : 1)};
    const memory::desc rows(shape, memory::data_type::f32, memory::format_tag::ab);
    const auto given = [&](std::size_t place) {
      return memory(rows, engine_, operands_.at(place).values.data());
    };
    out_ = memory(rows, engine_);
    if (is_halved) {
      add_swi_glu(rows);
      return;
    }
    memory x = given(0);
    if (task.op != Operator::rms_norm) {
      x = task.op == Operator::add ? out_ : memory(rows, engine_);
      steps_.emplace_back(
          dnnl::binary({engine_, dnnl::algorithm::binary_add, rows, rows, rows}),
          Arguments{{DNNL_ARG_SRC_0, given(0)}, {DNNL_ARG_SRC_1, given(1)}, {DNNL_ARG_DST, x}});
    }
    if (task.op == Operator::add) return;
    const memory gamma({{shape[1]}, memory::data_type::f32, memory::format_tag::a}, engine_,
                       operands_.back().values.data());
    const dnnl::layer_normalization_forward::primitive_desc norm(
        engine_, dnnl::prop_kind::forward_inference, rows, rows, kEpsilon,
        dnnl::normalization_flags::rms_norm | dnnl::normalization_flags::use_scale);
    steps_.emplace_back(
        dnnl::layer_normalization_forward(norm),
        Arguments{{DNNL_ARG_SRC, x}, {DNNL_ARG_SCALE, gamma}, {DNNL_ARG_DST, out_}});
  }

  void launch() override {
    for (const auto& [primitive, arguments] : steps_) primitive.execute(stream_, arguments);
    stream_.wait();
  }

  std::vector<float> result() override {
    const auto* first = static_cast<const float*>(out_.get_data_handle());
    return {first, first + element_count(out_.get_desc().get_dims())};
  }

 private:
  using Arguments = std::unordered_map<int, memory>;

  // Its fast kernels need the halves as dense tensors of their own.
  void add_swi_glu(const memory::desc& rows) {
    const std::array halves{memory(rows, engine_), memory(rows, engine_)};
    const std::vector<float>& values = operands_[0].values;
    const int64_t width = rows.get_dims()[1];
    for (int64_t i = 0; i < std::ssize(values); ++i)
      static_cast<float*>(
          halves.at(i / width % 2).get_data_handle())[i / width / 2 * width + i % width] =
          values[i];
    const dnnl::eltwise_forward::primitive_desc swish(
        engine_, dnnl::prop_kind::forward_inference, dnnl::algorithm::eltwise_swish, rows, rows, 1);
    steps_.emplace_back(dnnl::eltwise_forward(swish),
                        Arguments{{DNNL_ARG_SRC, halves[0]}, {DNNL_ARG_DST, out_}});
    steps_.emplace_back(
        dnnl::binary({engine_, dnnl::algorithm::binary_mul, rows, rows, rows}),
        Arguments{{DNNL_ARG_SRC_0, out_}, {DNNL_ARG_SRC_1, halves[1]}, {DNNL_ARG_DST, out_}});
  }

  std::vector<Operand> operands_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_;
  memory out_;
  std::vector<std::pair<dnnl::primitive, Arguments>> steps_;
};

}  // namespace

std::unique_ptr<Entrant> enter_onednn(const Task& task) {
  const bool is_lacking = task.op == Operator::delta_rule || task.op == Operator::rotary ||
                          task.op == Operator::convolution;
  return is_lacking ? nullptr : std::make_unique<OneDnn>(task);
}

}  // namespace opgate::rivals
