// The golden of the contract `matmul`. A tile is some rows of a, times a panel of b's columns.
#include <array>
#include <numbers>
#include <vector>

#include "arrays.h"

namespace opgate {
namespace {

using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// One factor, as the values that its codes and scales stand for.
class Factor {
 public:
  Factor(const Call& call, const std::string& name)
      : tensor_(*call.tensor(name)),
        rows_(tensor_.layout.shape.end()[-2]),
        columns_(tensor_.layout.shape.back()),
        scales_(read_optional(call, name + "_scale")),
        zeros_(read_optional(call, name + "_zero")),
        global_(read_optional(call, name + "_global").prod()),
        form_(zeros_.size() > 0 ? call.text("zeros") : "") {
    block_ = {static_cast<int64_t>(call.number(name + "_lines")),
              static_cast<int64_t>(call.number(name + "_terms"))};
    if (name == "b") std::swap(block_[0], block_[1]);
    if (block_[0] == 0) block_[0] = rows_;
    if (block_[1] == 0) block_[1] = columns_;
    if (form_ == "subtracted_less_one") zeros_ += 1;
  }

  RowMajor read(int64_t matrix, Interval rows, Interval columns) const {
    RowMajor values(rows.count, columns.count);
    for (int64_t row = 0; row < rows.count; ++row) {
      tensor_.data->read_as_double(
          {(matrix * rows_ + rows.first + row) * columns_ + columns.first, columns.count},
          values.row(row).data());
      if (scales_.size() > 0) dequantise(matrix, rows.first + row, columns, values.row(row).data());
    }
    return values;
  }

 private:
  void dequantise(int64_t matrix, int64_t row, Interval columns, double* values) const {
    const int64_t first =
        (matrix * tiles_for(rows_, block_[0]) + row / block_[0]) * tiles_for(columns_, block_[1]);
    const bool subtracts = form_.starts_with("subtracted");
    const double middle = tensor_.dtype == DType::uint4 && form_ != "minimum" ? 8 : 0;
    for (int64_t i = 0; i < columns.count; ++i) {
      const int64_t block = scales_.size() == 1 ? 0 : first + (columns.first + i) / block_[1];
      const double zero = zeros_.size() > 0 ? zeros_[block] : 0;
      values[i] = subtracts ? (values[i] - zero) * scales_[block]
                            : (values[i] - middle) * scales_[block] * global_ + zero;
    }
  }

  const Tensor& tensor_;
  int64_t rows_, columns_;
  Array scales_, zeros_;
  double global_;
  std::string form_;
  std::array<int64_t, 2> block_{};  // the rows and columns that share a scale
};

Array activated(const std::string& activation, const Array& x) {
  if (activation == "relu") return x.max(0.0);
  if (activation == "silu") return silu_of(x);
  if (activation == "gelu_quick") return silu_of(1.702 * x) / 1.702;
  if (activation == "gelu_tanh")
    return x / 2 * (1 + (std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x.cube())).tanh());
  return x.unaryExpr([](double each) { return each / 2 * std::erfc(-each / std::numbers::sqrt2); });
}

class MatmulGolden final : public Golden {
 public:
  explicit MatmulGolden(const Call& call)
      : call_(call),
        a_(call, "a"),
        b_(call, "b"),
        terms_(call.tensor("a")->layout.shape.back()),
        width_(call.tensor("b")->layout.shape.back()),
        height_(call.tensor("a")->layout.shape.end()[-2]),
        ends_(read_integers(optional_tensor(call, "offs"))),
        bias_(read_optional(call, "bias")),
        activation_(call.text("activation")) {
    constexpr int64_t kRows = 256;
    const int64_t panel = std::clamp<int64_t>((1 << 21) / terms_, 16, 1024);
    const int64_t matrices = call.tensor("b")->layout.elements() / (terms_ * width_);
    for (int64_t matrix = 0; matrix < matrices; ++matrix) {
      const int64_t first = ends_.empty() || matrix == 0 ? 0 : ends_[matrix - 1];
      const int64_t end = ends_.empty() ? height_ : ends_[matrix];
      for (const Interval& columns : in_pieces({{0, width_}}, panel)) {
        for (const Interval& rows : in_pieces({{first, end - first}}, kRows))
          tiles_.push_back({matrix, rows, columns});
      }
    }
  }

  int64_t tile_count() const override { return std::ssize(tiles_); }

  void compute(int64_t number, GoldenSink& sink) override {
    const auto& [matrix, rows, columns] = tiles_[number];
    if (std::exchange(loaded_, {matrix, columns.first}) != std::array{matrix, columns.first}) {
      panel_ = b_.read(matrix, {0, terms_}, columns);
      panel_squares_ = panel_.cwiseAbs2();
    }
    const int64_t batch = ends_.empty() ? matrix : 0;
    const RowMajor a = a_.read(batch, rows, {0, terms_});
    const RowMajor sums = a * panel_;
    const RowMajor squares = RowMajor(a.cwiseAbs2()) * panel_squares_;
    Array bias = Array::Zero(columns.count);
    if (bias_.size() > 0)
      bias = bias_.segment((ends_.empty() ? 0 : matrix * width_) + columns.first, columns.count);
    for (int64_t row = 0; row < rows.count; ++row)
      emit_row((batch * height_ + rows.first + row) * width_ + columns.first, sums.row(row),
               squares.row(row), bias, sink);
  }

 private:
  struct Tile {
    int64_t matrix;
    Interval rows, columns;
  };

  // Of a float32 accumulator, which may be that of tensor cores.
  Array accumulator_noise(const Array& sums, const Array& squares) const {
    const auto terms = static_cast<double>(terms_);
    const DType a = call_.tensor("a")->dtype;
    const DType b = call_.tensor("b")->dtype;
    const Array size = (squares + sums.square()).sqrt();
    // Near 1 where all terms have one sign.
    const Array agreement = (sums.square() / (terms * squares + kEta * kEta)).min(1.0);
    Array unit = Array::Constant(sums.size(), kFloat32Roundoff * (4 + std::sqrt(terms) / 2));
    if (std::min(element_bytes(a), element_bytes(b)) <= 2 || call_.compute.roundoff > 0)
      unit += kFloat32Roundoff * terms * (kCutPerTerm + kCutPerTermOfOneSign * agreement);
    // Hopper adds 128 float8 products at a time with 13 fraction bits.
    if (is_minifloat(a) && is_minifloat(b)) unit += 0x1p-14 * (2.2 + 16 * agreement);
    return (a == DType::float64 ? 0x1p-28 : 1) * unit * size;
  }

  void emit_row(int64_t first, const Array& sums, const Array& squares, const Array& bias,
                GoldenSink& sink) const {
    Array out = sums + bias;
    Array in_float32 =
        accumulator_noise(sums, squares) +
        (call_.tensor("a")->dtype == DType::float64 ? 0x1p-50 : 4 * kFloat32Roundoff) * out.abs();
    Array noise = (2 * squares + sums.square()).sqrt();
    const Array sizes = (squares * static_cast<double>(terms_)).sqrt() + bias.abs() + kEta;
    if (!activation_.empty()) {
      const Array x = std::exchange(out, activated(activation_, out));
      // The steepest slope within the reach of rounding.
      const Array reach = 6 * (in_float32 + 0x1p-9 * noise) + kEta;
      const Array slope = (activated(activation_, x + reach) - out)
                              .abs()
                              .max((activated(activation_, x - reach) - out).abs()) /
                          reach;
      // The others may be found as a difference of numbers near 1, with a fast tanh.
      const Array cancelled = x.abs() * (activation_ == "relu" ? 0 : 1);
      in_float32 = in_float32 * slope + 4 * kFloat32Roundoff * cancelled;
      noise = noise * slope + out.abs() / 2 + cancelled / 16;
    }
    sink.emit(
        {.tensor = id_of(call_, "out"),
         .first = first,
         .values = span_of(out),
         .magnitudes = span_of(sizes),
         .condition = sizes.allFinite() ? condition_of(sizes, call_.compute) : Condition::overflow,
         .noise = {span_of(in_float32), span_of(noise)}});
  }

  const Call& call_;
  Factor a_, b_;
  int64_t terms_, width_, height_;
  Dims ends_;  // of each group's rows
  Array bias_;
  std::string activation_;
  std::vector<Tile> tiles_;

  std::array<int64_t, 2> loaded_{-1, -1};  // the panel's matrix and first column
  RowMajor panel_, panel_squares_;
};

}  // namespace
}  // namespace opgate

OPGATE_EXPORT_GOLDEN(matmul, opgate::MatmulGolden)
