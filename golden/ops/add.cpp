// A tile is a part of a row of the result. Each part of a complex number counts as an element.
#include <optional>

#include "arrays.h"

namespace opgate {
namespace {

class AddGolden final : public Golden {
 public:
  explicit AddGolden(const Call& call)
      : call_(call),
        self_(*call.tensor("self")),
        other_(*call.tensor("other")),
        out_id_(id_of(call, self_.role == Role::in_place ? "self" : "out")),
        out_(call[out_id_]),
        promoted_(promoted(self_.dtype, other_.dtype)),
        alpha_(call.number("alpha")),
        width_(out_.layout.shape.empty() ? 1 : out_.layout.shape.back()),
        parts_(is_complex(out_.dtype) ? 2 : 1) {}

  int64_t tile_count() const override {
    return width_ == 0 ? 0 : out_.layout.elements() / width_ * tiles_for(width_, kTileElements);
  }

  void compute(int64_t tile, GoldenSink& sink) override {
    const int64_t column = tile % tiles_for(width_, kTileElements) * kTileElements;
    const Interval part{tile / tiles_for(width_, kTileElements) * width_ + column,
                        std::min(kTileElements, width_ - column)};
    if (is_float(promoted_)) {
      add_floats(part, sink);
    } else {
      add_integers(part, sink);
    }
  }

 private:
  // The elements of an input that a part of the result reads: as many, or one.
  Interval part_of_input(const Tensor& input, Interval part) const {
    const Dims& shape = input.layout.shape;
    const Dims place = coordinates(out_.layout.shape, part.first);
    int64_t first = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      first = first * shape[axis] + place[place.size() - shape.size() + axis] % shape[axis];
    return {first, shape.empty() || shape.back() == 1 ? 1 : part.count};
  }

  Array read_floats(const Tensor& input, Interval part) const {
    const Interval own = part_of_input(input, part);
    const int64_t own_parts = is_complex(input.dtype) ? 2 : 1;
    Eigen::ArrayXXd values(own_parts, own.count);
    parts_of(input.data)->read_as_double({own.first * own_parts, values.size()}, values.data());
    Eigen::ArrayXXd wide = Eigen::ArrayXXd::Zero(parts_, part.count);
    wide.topRows(own_parts) = values.replicate(1, part.count / own.count);
    return wide.reshaped();
  }

  void add_floats(Interval part, GoldenSink& sink) const {
    const Array a = read_floats(self_, part);
    const Array b = read_floats(other_, part);
    const Array sum = a + alpha_ * b;
    const DType type = part_of(promoted_);
    const bool is_wide = type == DType::float64;
    const Array sizes = a.abs() + (alpha_ * b).abs() + (is_wide ? 0x1p-969 : eta_of(call_));
    GoldenRegion region{out_id_, part.first * parts_, span_of(sum), span_of(sizes),
                        condition_of(sizes * (is_wide ? 0x1p-896 : 1), call_.compute)};
    // The operands may be cast to the promoted type first, and the product and the sum rounded to
    // it. PyTorch does all three.
    const double cast_alpha = round_to(type, alpha_);
    const bool casts_inputs = !is_float(self_.dtype) || !is_float(other_.dtype);
    std::optional<Hull> hull;
    const bool rounds_product = element_bytes(type) == 2 && std::fabs(alpha_) != 1;
    if (casts_inputs || rounds_product || cast_alpha != alpha_ || type != part_of(out_.dtype)) {
      const Array cast_a = casts_inputs ? rounded_to(type, a) : a;
      const Array cast_b = casts_inputs ? rounded_to(type, b) : b;
      hull.emplace(sum);
      for (const Array& each : {Array(a + cast_alpha * b), Array(cast_a + alpha_ * cast_b),
                                Array(cast_a + cast_alpha * cast_b)})
        hull->include(each);
      if (rounds_product) hull->include(cast_a + rounded_to(type, cast_alpha * cast_b));
      if (type != part_of(out_.dtype) && !is_wide) hull->allow_rounding(type, sizes * 0x1p-22);
      region.others = hull->ends();
      if (hull->has_overflowed() && region.condition == Condition::normal)
        region.condition = Condition::narrow_overflow;
    }
    sink.emit(region);
  }

  std::vector<uint64_t> read_bits(const Tensor& input, Interval part) const {
    const Interval own = part_of_input(input, part);
    std::vector<uint64_t> bits(own.count);
    if (input.dtype == DType::int64) {
      input.data->read(own, bits.data());
    } else {
      std::ranges::transform(input.data->read_as_double(own), bits.begin(),
                             [](double value) { return static_cast<int64_t>(value); });
    }
    bits.resize(part.count, uint64_t{bits.front()});
    return bits;
  }

  static int64_t wrapped(uint64_t bits, DType dtype) {
    const int64_t spare = 64 - 8 * element_bytes(dtype);
    return dtype == DType::uint8 ? static_cast<uint8_t>(bits)
                                 : static_cast<int64_t>(bits << spare) >> spare;
  }

  void add_integers(Interval part, GoldenSink& sink) const {
    std::vector<uint64_t> bits = read_bits(self_, part);
    const std::vector<uint64_t> other = read_bits(other_, part);
    const auto alpha =
        static_cast<uint64_t>(static_cast<int64_t>(std::min(alpha_, 0x1.fffffffffffffp62)));
    Array values = Array::Zero(part.count * parts_);
    for (int64_t i = 0; i < part.count; ++i) {
      int64_t sum = wrapped(bits[i] + alpha * other[i], promoted_);
      if (promoted_ == DType::boolean) sum = bits[i] != 0 || (alpha != 0 && other[i] != 0) ? 1 : 0;
      if (!is_float(out_.dtype)) sum = wrapped(sum, out_.dtype);
      bits[i] = sum;
      values[i * parts_] = static_cast<double>(sum);
    }
    // A cast to a float may go by way of another.
    const Array sizes = values.abs() / 128;
    sink.emit({.tensor = out_id_,
               .first = part.first * parts_,
               .values = span_of(values),
               .magnitudes = span_of(sizes),
               .exact = out_.dtype == DType::int64 ? bits : std::span<const uint64_t>()});
  }

  const Call& call_;
  const Tensor &self_, &other_;
  TensorId out_id_;
  const Tensor& out_;
  DType promoted_;
  double alpha_;
  int64_t width_, parts_;
};

}  // namespace
}  // namespace opgate

OPGATE_EXPORT_GOLDEN(add, opgate::AddGolden)
