// A tile is one head of one token. Channels that do not turn are not emitted, so they must stay.
#include "arrays.h"

namespace opgate {
namespace {

class RotaryGolden final : public Golden {
 public:
  explicit RotaryGolden(const Call& call)
      : call_(call),
        query_id_(id_of(call, "query")),
        key_id_(id_of(call, "key")),
        cos_(*call.tensor("cos")),
        sin_(*call.tensor("sin")),
        width_(call[query_id_].layout.shape.back()),
        turned_(cos_.layout.shape.back()) {
    const std::string mode = call.text("rotary_mode", "half");
    run_ = mode == "interleave" ? 1 : turned_ / (mode == "half" ? 2 : 4);
  }

  int64_t tile_count() const override { return heads_in(query_id_) + heads_in(key_id_); }

  void compute(int64_t tile, GoldenSink& sink) override {
    const TensorId id = tile < heads_in(query_id_) ? query_id_ : key_id_;
    const int64_t first = (id == query_id_ ? tile : tile - heads_in(query_id_)) * width_;
    const Dims place = coordinates(call_[id].layout.shape, first);
    int64_t in_table = 0;
    for (std::size_t axis = 0; axis < place.size(); ++axis)
      in_table = in_table * cos_.layout.shape[axis] + place[axis] % cos_.layout.shape[axis];

    const Array x = read_array(call_[id], first, turned_);
    Array partners(turned_);
    for (int64_t start = 0; start < turned_; start += 2 * run_) {
      partners.segment(start, run_) = -x.segment(start + run_, run_);
      partners.segment(start + run_, run_) = x.segment(start, run_);
    }
    const Array kept = x * read_array(cos_, in_table, turned_);
    const Array moved = partners * read_array(sin_, in_table, turned_);
    const Array sizes = kept.abs() + moved.abs() + eta_of(call_);
    sink.emit({id, first, span_of(Array(kept + moved)), span_of(sizes),
               condition_of(sizes, call_.compute)});
  }

 private:
  int64_t heads_in(TensorId id) const { return call_[id].layout.elements() / width_; }

  const Call& call_;
  TensorId query_id_, key_id_;
  const Tensor &cos_, &sin_;
  int64_t width_, turned_, run_;
};

}  // namespace
}  // namespace opgate

OPGATE_EXPORT_GOLDEN(apply_rotary_pos_emb, opgate::RotaryGolden)
