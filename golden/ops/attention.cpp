// The golden of the contract `attention`. A tile is some queries of one head, with their keys.
#include <array>
#include <vector>

#include "arrays.h"

namespace opgate {
namespace {

// A tensor with axes of heads, tokens and a width, after one of sequences or pages.
struct HeadLayout {
  HeadLayout(const Dims& shape, bool has_heads_first)
      : heads(shape[shape.size() - (has_heads_first ? 3 : 2)]),
        tokens(shape[shape.size() - (has_heads_first ? 2 : 3)]),
        width(shape.back()),
        head_pitch(has_heads_first ? tokens * width : width),
        token_pitch(has_heads_first ? width : heads * width) {}

  int64_t at(int64_t outer, int64_t head, int64_t token) const {
    return outer * heads * tokens * width + head * head_pitch + token * token_pitch;
  }

  int64_t heads, tokens, width, head_pitch, token_pitch;
};

class AttentionGolden final : public Golden {
 public:
  explicit AttentionGolden(const Call& call)
      : call_(call),
        is_packed_(call.text("layout") == "THD"),
        is_paged_(call.has_argument("block_table")),
        queries_(shape_of("q"), call.text("layout") == "BHSD"),
        outs_(shape_of("out"), call.text("layout") == "BHSD"),
        keys_(shape_of("k"), has_keys_by_head()),
        values_(shape_of("v"), has_keys_by_head()),
        scale_(call.number("scale", 1 / std::sqrt(queries_.width))),
        softcap_(call.number("softcap")),
        left_(static_cast<int64_t>(call.number("left"))),
        right_(static_cast<int64_t>(call.number("right"))),
        query_starts_(read_integers(optional_tensor(call, "cu_seqlens_q"))),
        key_starts_(read_integers(optional_tensor(call, "cu_seqlens_k"))),
        key_counts_(read_integers(optional_tensor(call, "seq_lens"))),
        pages_(read_integers(optional_tensor(call, "block_table"))),
        slopes_(read_optional(call, "alibi_slopes")),
        sinks_(read_optional(call, "sink_logits")),
        is_narrow_(element_bytes(call.tensor("q")->dtype) <= 2) {
    const int64_t sequences = is_packed_ ? std::ssize(query_starts_) - 1 : shape_of("q").front();
    for (int64_t sequence = 0; sequence < sequences; ++sequence) {
      for (int64_t head = 0; head < queries_.heads; ++head) {
        for (const Interval& rows : in_pieces({{0, query_count(sequence)}}, kRows))
          tiles_.push_back({sequence, head, rows});
      }
    }
  }

  int64_t tile_count() const override { return std::ssize(tiles_); }

  void compute(int64_t number, GoldenSink& sink) override {
    const Tile& tile = tiles_[number];
    const int64_t rows = tile.rows.count;
    load_keys(tile.sequence, tile.head / (queries_.heads / keys_.heads));
    Eigen::MatrixXd q(queries_.width, rows);
    for (int64_t row = 0; row < rows; ++row)
      call_.tensor("q")->data->read_as_double({index_in(queries_, tile, row), queries_.width},
                                              q.col(row).data());
    q *= scale_;
    const int64_t first = seen_by(tile, 0).first;
    const int64_t count = std::max<int64_t>(seen_by(tile, rows - 1).end() - first, 0);
    scores_.resize(std::max(scores_.size(), count * rows));
    weights_.resize(scores_.size());
    Eigen::Map<Eigen::MatrixXd> p(scores_.data(), count, rows);
    Eigen::Map<Eigen::MatrixXf> weights(weights_.data(), count, rows);
    p.noalias() = k_.middleCols(first, count).transpose() * q;
    // The sum of a score's squared terms, for a key of the usual length.
    const Array terms = q.array().square().matrix().transpose() * key_squares_;
    std::vector<Row> facts;
    facts.reserve(rows);
    for (int64_t row = 0; row < rows; ++row) {
      Interval seen = seen_by(tile, row);
      seen.first = seen.count > 0 ? seen.first - first : 0;
      p.col(row).head(seen.first).setZero();
      p.col(row).tail(count - seen.end()).setZero();
      weights.col(row).head(seen.first).setZero();
      weights.col(row).tail(count - seen.end()).setZero();
      facts.push_back(softmax(tile, row, terms[row], p.col(row).segment(seen.first, seen.count),
                              weights.col(row).segment(seen.first, seen.count)));
    }
    const Eigen::MatrixXd out = v_.middleCols(first, count) * p;
    const Eigen::MatrixXf variances = v_squares_.middleCols(first, count) * weights;
    const bool is_finite = are_keys_finite_ && q.allFinite();
    for (int64_t row = 0; row < rows; ++row)
      emit_row(index_in(outs_, tile, row), out.col(row), variances.col(row).cast<double>(),
               facts[row], is_finite, sink);
    if (!call_.has_argument("sums")) return;
    // All scores of a row share the rounding of its query.
    const Array shared =
        (k_.middleCols(first, count) * p).cwiseProduct(q).colwise().squaredNorm().transpose();
    for (int64_t row = 0; row < rows; ++row)
      emit_sum(tile, row, facts[row], shared[row], is_finite, sink);
  }

 private:
  static constexpr int64_t kRows = 256;

  struct Tile {
    int64_t sequence, head;
    Interval rows;
  };

  // The variances are in units of one rounding.
  struct Row {
    int64_t keys = 0;
    double log_sum = -HUGE_VAL;
    double largest_score = 0;
    double variance = 0;  // of all its weights
    double sum_variance = 0;
  };

  const Dims& shape_of(const char* name) const { return call_.tensor(name)->layout.shape; }
  bool has_keys_by_head() const {
    return is_paged_ ? call_.text("pages") == "PHSD" : call_.text("layout") == "BHSD";
  }
  int64_t query_count(int64_t sequence) const {
    return is_packed_ ? query_starts_[sequence + 1] - query_starts_[sequence] : queries_.tokens;
  }
  int64_t key_count(int64_t sequence) const {
    if (is_paged_) return key_counts_[sequence];
    return is_packed_ ? key_starts_[sequence + 1] - key_starts_[sequence] : keys_.tokens;
  }

  int64_t index_in(const HeadLayout& layout, const Tile& tile, int64_t row) const {
    const int64_t token = tile.rows.first + row;
    return is_packed_ ? layout.at(0, tile.head, query_starts_[tile.sequence] + token)
                      : layout.at(tile.sequence, tile.head, token);
  }

  int64_t diagonal_of(const Tile& tile, int64_t row) const {
    const int64_t shift = key_count(tile.sequence) - query_count(tile.sequence);
    return tile.rows.first + row + (call_.text("diagonal") == "top_left" ? 0 : shift);
  }

  Interval seen_by(const Tile& tile, int64_t row) const {
    const int64_t keys = key_count(tile.sequence);
    const int64_t diagonal = diagonal_of(tile, row);
    const int64_t first = left_ < 0 ? 0 : std::clamp<int64_t>(diagonal - left_, 0, keys);
    return {first, (right_ < 0 ? keys : std::clamp(diagonal + right_ + 1, first, keys)) - first};
  }

  // A column for each key.
  Eigen::MatrixXd gathered(const char* name, const HeadLayout& layout, int64_t sequence,
                           int64_t head) const {
    const Source& source = *call_.tensor(name)->data;
    Eigen::MatrixXd columns(layout.width, key_count(sequence));
    const int64_t table = is_paged_ ? sequence * shape_of("block_table").back() : 0;
    for (int64_t key = 0; key < columns.cols(); ++key) {
      int64_t index = layout.at(sequence, head, key);
      if (is_paged_) {
        index = layout.at(pages_[table + key / layout.tokens], head, key % layout.tokens);
      } else if (is_packed_) {
        index = layout.at(0, head, key_starts_[sequence] + key);
      }
      source.read_as_double({index, layout.width}, columns.col(key).data());
    }
    return columns;
  }

  void load_keys(int64_t sequence, int64_t head) {
    if (std::exchange(loaded_, {sequence, head}) == std::array{sequence, head}) return;
    k_ = gathered("k", keys_, sequence, head);
    v_ = gathered("v", values_, sequence, head);
    are_keys_finite_ = k_.allFinite() && v_.allFinite();
    key_squares_ = k_.rowwise().squaredNorm() / std::max<int64_t>(k_.cols(), 1);
    key_lengths_ = k_.colwise().squaredNorm().transpose() / (key_squares_.sum() + kEta);
    largest_value_ = v_.size() > 0 ? v_.cwiseAbs().maxCoeff() + kEta : 1;
    // The floor keeps subnormals out of the product, and so does that of the weights.
    v_squares_ = (v_ / largest_value_).array().square().max(1e-16).cast<float>();
  }

  Array bias_of(const Tile& tile, int64_t row) const {
    const Interval seen = seen_by(tile, row);
    const Array keys = Array::LinSpaced(seen.count, static_cast<double>(seen.first),
                                        static_cast<double>(seen.end() - 1));
    const std::string kind = call_.text("alibi_bias");
    const double slope = slopes_[tile.head];
    if (kind == "distance") return -slope * (keys - diagonal_of(tile, row)).abs();
    int64_t origin = kind == "key" ? 0 : tile.rows.first + row;
    if (kind == "key_less_last") origin = key_count(tile.sequence) - 1;
    return slope * (keys - origin);
  }

  // Turns scores into probabilities, and gives the variance that each adds to a unit value.
  Row softmax(const Tile& tile, int64_t row, double terms, Eigen::Ref<Eigen::VectorXd> scores,
              Eigen::Ref<Eigen::VectorXf> weights) const {
    const double sink = sinks_.size() > 0 ? sinks_[tile.head] : -HUGE_VAL;
    if (scores.size() == 0) return {.log_sum = sink};
    auto s = scores.array();
    // Both operands of a score may be rounded, and so may its partial sums.
    Array noise = 2 * terms * key_lengths_.segment(seen_by(tile, row).first, s.size()) + s.square();
    if (softcap_ > 0) {
      s = (s / softcap_).tanh();
      noise = noise * (1 - s.square()).square() + (softcap_ * s).square() / 16;
      s *= softcap_;
    }
    if (slopes_.size() > 0) {
      const Array bias = bias_of(tile, row);
      s += bias;
      noise += bias.square() * (is_narrow_ ? 0x1p-20 : 1);
    }
    const double top = std::max(s.maxCoeff(), sink);
    s = (s - top).max(-300.0).exp();
    const double total = s.sum() + std::exp(sink - top);
    s *= 1 / total;
    // The error of a score that outweighs all others cancels.
    weights = (s.square() * (1 + noise * (2 - 2 * s).min(1.0).square())).max(1e-20).cast<float>();
    return {s.size(), top + std::log(total), std::fabs(top), weights.sum(),
            (s.square() * (1 + noise)).sum()};
  }

  double float32_unit(const Row& row) const {
    const auto keys = static_cast<double>(row.keys);
    return kFloat32Roundoff * (8 + (std::sqrt(keys) + std::sqrt(keys_.width)) / 2 +
                               (is_narrow_ ? kCutPerTermOfOneSign * (keys + keys_.width) / 2 : 0));
  }

  void emit_row(int64_t first, const Array& out, const Array& variances, const Row& row,
                bool is_finite, GoldenSink& sink) const {
    const Array noise =
        (variances * largest_value_ * largest_value_ + out.square() * (1 + row.variance)).sqrt();
    const Array in_float32 = noise * float32_unit(row);
    const Array sizes = noise * (1 + std::sqrt(row.keys) / 8) + (row.keys > 0 ? kEta : 0);
    const Array largest = Array::Constant(1, std::max(row.largest_score, largest_value_));
    sink.emit({.tensor = id_of(call_, "out"),
               .first = first,
               .values = span_of(out),
               .magnitudes = span_of(sizes),
               .condition = is_finite ? condition_of(largest, call_.compute) : Condition::overflow,
               .noise = {span_of(in_float32), span_of(noise), std::sqrt(row.variance)}});
  }

  void emit_sum(const Tile& tile, int64_t number, const Row& row, double shared, bool is_finite,
                GoldenSink& sink) const {
    Dims shape = shape_of("sums");
    shape.push_back(1);
    const double unit = call_.number("lse_unit");
    const double sum = std::isinf(row.log_sum) ? call_.number("empty_lse") : row.log_sum / unit;
    const double noise = std::sqrt(row.sum_variance + shared) / unit;
    const double size = std::isinf(sum) ? 0 : noise + std::fabs(sum) + row.largest_score + 1;
    const double in_float32 = float32_unit(row) * noise + 8 * kFloat32Roundoff * size;
    sink.emit({.tensor = id_of(call_, "sums"),
               .first = index_in(HeadLayout(shape, call_.text("lse_layout") == "HS"), tile, number),
               .values = {&sum, 1},
               .magnitudes = {&size, 1},
               .condition = is_finite ? Condition::normal : Condition::overflow,
               .noise = {{&in_float32, 1}, {&noise, 1}}});
  }

  const Call& call_;
  bool is_packed_, is_paged_;
  HeadLayout queries_, outs_, keys_, values_;
  double scale_, softcap_;
  int64_t left_, right_;  // the keys on each side of the diagonal; -1 for all
  Dims query_starts_, key_starts_, key_counts_, pages_;
  Array slopes_, sinks_;
  bool is_narrow_;
  std::vector<Tile> tiles_;

  // Of the sequence and head that were loaded last.
  std::array<int64_t, 2> loaded_{-1, -1};
  Eigen::MatrixXd k_, v_;
  Eigen::MatrixXf v_squares_;    // over the square of the largest
  Eigen::VectorXd key_squares_;  // the mean of each channel
  Array key_lengths_;            // squared, over their mean
  double largest_value_ = 1;
  bool are_keys_finite_ = true;

  Eigen::VectorXd scores_;
  Eigen::VectorXf weights_;
};

}  // namespace
}  // namespace opgate

OPGATE_EXPORT_GOLDEN(attention, opgate::AttentionGolden)
