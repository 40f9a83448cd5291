// A tile is one sequence.
#include "arrays.h"

namespace opgate {
namespace {

class ConvGolden final : public Golden {
 public:
  explicit ConvGolden(const Call& call)
      : call_(call),
        x_(*call.tensor("x")),
        state_id_(id_of(call, "state")),
        y_id_(id_of(call, "y")),
        width_(x_.layout.shape.back()),
        taps_(call.tensor("weight")->layout.shape[0]),
        weights_(read_array(*call.tensor("weight"), 0, taps_ * width_)),
        bias_(call.tensor("bias") != nullptr ? read_array(*call.tensor("bias"), 0, width_)
                                             : Array::Zero(width_)),
        starts_(read_integers(call.tensor("query_start_loc"))),
        rows_(read_integers(call.tensor("cache_indices"))),
        accepted_(read_integers(call.tensor("num_accepted_tokens"))),
        has_silu_(call.text("activation") != "none") {
    if (!starts_.empty()) return;
    for (int64_t t = 0; t <= x_.layout.shape[0]; ++t) starts_.push_back(t);
  }

  int64_t tile_count() const override { return std::ssize(starts_) - 1; }

  void compute(int64_t b, GoldenSink& sink) override {
    const int64_t first = starts_[b] * width_;
    const int64_t length = starts_[b + 1] - starts_[b];
    const double exact = 0;
    if (length == 0) return;
    if (!rows_.empty() && rows_[b] == std::get<int64_t>(call_.argument("null_block_id").value)) {
      sink.emit({y_id_,
                 first,
                 span_of(Array(Array::Zero(length * width_))),
                 {&exact, 1},
                 Condition::unspecified});
      return;
    }
    const Tensor& state = call_[state_id_];
    const int64_t own = (rows_.empty() ? b : rows_[b]) * state.layout.shape[1] * width_;
    const int64_t offset = accepted_.empty() ? 0 : std::max<int64_t>(accepted_[b] - 1, 0);
    Array inputs((taps_ - 1 + length) * width_);
    inputs << read_array(state, own + offset * width_, (taps_ - 1) * width_),
        read_array(x_, first, length * width_);
    sink.emit({state_id_, own, span_of(inputs).subspan(width_), {&exact, 1}});

    for (int64_t t = 0; t < length; ++t) {
      Array y = bias_;
      Array sizes = bias_.abs() + eta_of(call_);
      for (int64_t tap = 0; tap < taps_; ++tap) {
        const auto term =
            weights_.segment(tap * width_, width_) * inputs.segment((t + tap) * width_, width_);
        y += term;
        sizes += term.abs();
      }
      const Condition condition = condition_of(sizes, call_.compute);
      if (has_silu_) {
        // A bound on the slope of SiLU, anywhere within the error of the sum.
        const Array reach =
            (y + sizes * (0x1p-16 + 8 * call_.compute.roundoff)).max(-128.0).min(0.0);
        sizes = sizes * (2 - reach) * reach.exp() + eta_of(call_) * (1 - reach);
        y = silu_of(y);
      }
      sink.emit({y_id_, first + t * width_, span_of(y), span_of(sizes), condition});
    }
  }

 private:
  const Call& call_;
  const Tensor& x_;
  TensorId state_id_, y_id_;
  int64_t width_, taps_;
  Array weights_, bias_;
  Dims starts_, rows_, accepted_;
  bool has_silu_;
};

}  // namespace
}  // namespace opgate

OPGATE_EXPORT_GOLDEN(causal_conv1d_update, opgate::ConvGolden)
