// A tile is a part of all that follows one index of the axes before `dim`.
#include "arrays.h"

namespace opgate {
namespace {

class SwiGluGolden final : public Golden {
 public:
  explicit SwiGluGolden(const Call& call)
      : call_(call), x_(*call.tensor("x")), out_id_(id_of(call, "out")) {
    const Dims& shape = call[out_id_].layout.shape;
    const auto dim = static_cast<int64_t>(call.number("dim"));
    const auto split = (dim < 0 ? shape.end() : shape.begin()) + dim;
    rows_ = element_count({shape.begin(), split});
    half_ = element_count({split, shape.end()});
  }

  int64_t tile_count() const override { return rows_ * tiles_for(half_, kTileElements); }

  void compute(int64_t tile, GoldenSink& sink) override {
    const int64_t row = tile / tiles_for(half_, kTileElements);
    const int64_t first = tile % tiles_for(half_, kTileElements) * kTileElements;
    const int64_t count = std::min(kTileElements, half_ - first);
    const Array a = read_array(x_, 2 * row * half_ + first, count);
    const Array b = read_array(x_, (2 * row + 1) * half_ + first, count);
    const Array out = silu_of(a) * b;
    // For a negative a, the error of the exponential grows with its argument.
    const Array sizes = out.abs() * (1 + (-a).max(0.0).min(128.0) / 16) +
                        eta_of(call_) * (1 + a.abs().min(128.0)) * (1 + b.abs());
    sink.emit({out_id_, row * half_ + first, span_of(out), span_of(sizes),
               condition_of((a * b).abs(), call_.compute)});
  }

 private:
  const Call& call_;
  const Tensor& x_;
  TensorId out_id_;
  int64_t rows_, half_;
};

}  // namespace
}  // namespace opgate

OPGATE_EXPORT_GOLDEN(swi_glu, opgate::SwiGluGolden)
