#include "core/golden.h"

#include <cmath>

namespace opgate {
namespace {

// A tile is one member of the list.
class ForeachScaleGolden final : public Golden {
 public:
  explicit ForeachScaleGolden(const Call& call) : call_(call) {}

  int64_t tile_count() const override { return std::ssize(call_.tensors_of("xs")); }

  void compute(int64_t tile, GoldenSink& sink) override {
    const Tensor& x = call_[call_.tensors_of("xs").at(tile)];
    std::vector<double> values = x.data->read_as_double({0, x.layout.elements()});
    std::vector<double> magnitudes;
    for (double& value : values) {
      value *= call_.number("factor");
      magnitudes.push_back(std::fabs(value));
    }
    sink.emit(
        {.tensor = call_.tensors_of("outs").at(tile), .values = values, .magnitudes = magnitudes});
  }

 private:
  const Call& call_;
};

}  // namespace
}  // namespace opgate

OPGATE_EXPORT_GOLDEN(foreach_scale, opgate::ForeachScaleGolden)
