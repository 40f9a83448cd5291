// A tile is one token's keys, or its values.
#include "arrays.h"

namespace opgate {
namespace {

class ScatterGolden final : public Golden {
 public:
  explicit ScatterGolden(const Call& call)
      : call_(call),
        slots_(integers_of(*call.tensor("slot_mapping"))),
        is_grouped_(call.text("cache_mode") == "PA_NZ") {}

  int64_t tile_count() const override { return 2 * std::ssize(slots_); }

  void compute(int64_t tile, GoldenSink& sink) override {
    const int64_t token = tile / 2;
    if (slots_[token] < 0) return;
    const Tensor& source = *call_.tensor(tile % 2 == 0 ? "key" : "value");
    const TensorId cache = id_of(call_, tile % 2 == 0 ? "key_cache" : "value_cache");
    const Dims& shape = call_[cache].layout.shape;
    const int64_t channels = source.layout.shape[1] * source.layout.shape[2];
    const Array values = read_array(source, token * channels, channels);
    const int64_t positions = shape[is_grouped_ ? 2 : 1];
    const int64_t block = slots_[token] / positions;
    const int64_t position = slots_[token] % positions;
    const double exact = 0;
    if (!is_grouped_) sink.emit({cache, slots_[token] * channels, span_of(values), {&exact, 1}});
    for (int64_t group = 0; is_grouped_ && group < shape[1]; ++group)
      sink.emit({cache,
                 ((block * shape[1] + group) * positions + position) * shape[3],
                 span_of(values.segment(group * shape[3], shape[3])),
                 {&exact, 1}});
  }

 private:
  const Call& call_;
  Dims slots_;
  bool is_grouped_;
};

}  // namespace
}  // namespace opgate

OPGATE_EXPORT_GOLDEN(scatter_pa_kv_cache, opgate::ScatterGolden)
