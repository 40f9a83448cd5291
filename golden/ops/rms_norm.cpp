// The golden of the four RMS norms. A tile is a row.
#include <optional>

#include "arrays.h"

namespace opgate {
namespace {

template <bool IsGemma>
class NormGolden final : public Golden {
 public:
  explicit NormGolden(const Call& call)
      : call_(call),
        has_sum_(call.has_argument("x2")),
        x_(*call.tensor(has_sum_ ? "x1" : "x")),
        width_(call.tensor("gamma")->layout.elements()),
        gamma_(read_array(*call.tensor("gamma"), 0, width_)),
        gamma_sizes_(gamma_.abs() + (IsGemma ? 1 : 0)),
        epsilon_(round_to(DType::float32, call.number("epsilon"))),
        eta_(eta_of(call)),
        y_id_(id_of(call, x_.role == Role::in_place ? "x1" : "y")),
        rstd_ids_(call.tensors_of("rstd")),
        sum_ids_(has_sum_ ? call.tensors_of(x_.role == Role::in_place ? "x2" : "x_out")
                          : TensorList()) {
    if (IsGemma) gamma_ += 1;
  }

  int64_t tile_count() const override { return x_.layout.elements() / width_; }

  void compute(int64_t row, GoldenSink& sink) override {
    const int64_t first = row * width_;
    Array x = read_array(x_, first, width_);
    if (has_sum_) x += read_array(*call_.tensor("x2"), first, width_);
    const double squares = x.square().sum();
    const double rstd = rstd_of(x);
    // A long sum may err by more, and squares may underflow.
    const double looseness =
        std::max(1.0, static_cast<double>(width_) / 1024) + (squares > 0 ? eta_ * rstd * rstd : 0);
    const Array normalised = x * rstd;
    const Array y = normalised * gamma_;
    const Array y_sizes = (normalised.abs() * looseness + eta_ * (1 + rstd)) * gamma_sizes_ + eta_;
    const double rstd_size = rstd * looseness;
    Condition condition = condition_of(Array::Constant(1, squares), call_.compute);
    if (squares > 0 && rstd * rstd * eta_ > 0x1p16) condition = Condition::overflow;

    // The sum may be rounded before it is used, and so may x * rstd.
    std::optional<Hull> hull;
    double other_rstd = rstd;
    if (has_sum_ && x_.dtype != DType::float32) {
      const Array stored = rounded_to(x_.dtype, x);
      if (x.allFinite() && !stored.allFinite()) condition = Condition::overflow;
      other_rstd = rstd_of(stored);
      hull.emplace(normalised);
      for (const Array& each :
           {Array(stored * rstd), Array(stored * other_rstd), Array(x * other_rstd)})
        hull->include(each);
      hull->allow_rounding(x_.dtype, normalised.abs() * looseness * 0x1p-16);
      hull->scale(gamma_);
    }
    sink.emit({y_id_, first, span_of(y), span_of(y_sizes), condition,
               hull ? hull->ends() : std::span<const double>()});
    for (const TensorId id : rstd_ids_)
      sink.emit({id, row, {&rstd, 1}, {&rstd_size, 1}, condition, {&other_rstd, 1}});
    for (const TensorId id : sum_ids_)
      sink.emit({id, first, span_of(x), span_of(Array(x.abs() + eta_))});
  }

 private:
  double rstd_of(const Array& x) const { return 1 / std::sqrt(x.square().mean() + epsilon_); }

  const Call& call_;
  bool has_sum_;
  const Tensor& x_;
  int64_t width_;
  Array gamma_, gamma_sizes_;
  double epsilon_, eta_;
  TensorId y_id_;
  TensorList rstd_ids_, sum_ids_;  // empty for an output that is left out
};

}  // namespace
}  // namespace opgate

OPGATE_EXPORT_GOLDEN(rms_norm, opgate::NormGolden<false>)
OPGATE_EXPORT_GOLDEN(gemma_rms_norm, opgate::NormGolden<true>)
