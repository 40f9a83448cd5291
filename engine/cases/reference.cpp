#include "engine/cases/reference.h"

#include <utility>

namespace opgate {
namespace {

class WholeGolden final : public Golden {
 public:
  WholeGolden(const Call& call, std::shared_ptr<const Reference> reference)
      : call_(call), reference_(std::move(reference)) {
    constexpr int64_t kTile = 1 << 16;
    for (std::size_t i = 0; i < reference_->outputs.size(); ++i) {
      for (const Interval& piece :
           in_pieces({{0, std::ssize(reference_->outputs[i].values)}}, kTile))
        tiles_.emplace_back(i, piece);
    }
  }

  int64_t tile_count() const override { return std::ssize(tiles_); }

  void compute(int64_t tile, GoldenSink& sink) override {
    static constexpr double kNoMagnitude = 0;
    const Reference::Output& output = reference_->outputs[tiles_[tile].first];
    const Interval piece = tiles_[tile].second;
    const auto cut = [&](const auto& all) {
      return all.empty() ? std::span(all) : std::span(all).subspan(piece.first, piece.count);
    };
    sink.emit({.tensor = call_.outputs[tiles_[tile].first],
               .first = piece.first,
               .values = cut(output.values),
               .magnitudes =
                   output.magnitudes.empty() ? std::span(&kNoMagnitude, 1) : cut(output.magnitudes),
               .condition = output.condition,
               .others = cut(output.others),
               .exact = cut(output.exact)});
  }

 private:
  const Call& call_;
  std::shared_ptr<const Reference> reference_;
  std::vector<std::pair<std::size_t, Interval>> tiles_;
};

}  // namespace

std::unique_ptr<Golden> make_golden(const Call& call, std::shared_ptr<const Reference> reference) {
  return std::make_unique<WholeGolden>(call, std::move(reference));
}

Tensor as_parts(Tensor tensor) {
  if (!is_complex(tensor.dtype)) return tensor;
  Dims shape = tensor.layout.shape;
  shape.push_back(2);
  tensor.axis_nouns.resize(shape.size());
  tensor.axis_nouns.back() = "part";
  tensor.layout = Layout::dense(shape);
  tensor.dtype = part_of(tensor.dtype);
  tensor.data = parts_of(tensor.data);
  return tensor;
}

}  // namespace opgate
