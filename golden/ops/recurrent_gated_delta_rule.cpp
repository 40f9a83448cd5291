// The golden of the recurrent gated delta rule. A tile is one sequence and value head.
// docs/c-api.md gives the formulas for the magnitudes, in the letters that the comments here use.
#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <vector>

#include "arrays.h"

namespace opgate {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Column = Eigen::VectorXd;
using Row = Eigen::Array<double, 1, Eigen::Dynamic>;

// Rows are taken in bands of about this many elements, which stay in the first-level cache.
constexpr Eigen::Index kBandElements = 2048;
constexpr int kTile = 4;

template <class Values>
auto finite_sizes(const Values& values) {
  return values.array().isFinite().select(values.array().abs(), 0.0);
}

class DeltaRuleGolden final : public Golden {
 public:
  explicit DeltaRuleGolden(const Call& call)
      : query_(call.tensor("query")),
        key_(call.tensor("key")),
        value_(call.tensor("value")),
        beta_(call.tensor("beta")),
        gate_(call.tensor("g")),
        key_gate_(call.tensor("gk")),
        pool_(call.tensor("state")),
        state_id_(call.tensors_of("state").at(0)),
        out_id_(call.tensors_of("out").at(0)),
        slots_(read_integers(call.tensor("ssm_state_indices"))),
        accepted_(read_integers(call.tensor("num_accepted_tokens"))),
        state_bytes_(element_bytes(pool_->dtype)),
        key_heads_(query_->layout.shape[1]),
        heads_(value_->layout.shape[1]),
        rows_(value_->layout.shape[2]),
        columns_(query_->layout.shape[2]),
        scale_(call.number("scale", 1 / std::sqrt(static_cast<double>(columns_)))),
        compute_(call.compute),
        eta_(std::max(kEta, compute_.smallest_normal)),
        sum_underflow_(compute_.smallest_normal * static_cast<double>(columns_) / 4),
        state_(rows_, columns_) {
    int64_t longest = 0;
    for (const int64_t length : read_integers(call.tensor("actual_seq_lengths"))) {
      starts_.push_back(starts_.back() + length);
      longest = std::max(longest, length);
    }
    for (Row* row : {&q_, &k_, &log_decay_, &column_sizes_}) row->resize(columns_);
    for (Column* column : {&v_, &delta_, &out_}) column->resize(rows_);
    influence_.resize(longest, columns_);
    delta_sizes_.resize(longest);
  }

  int64_t tile_count() const override { return (std::ssize(starts_) - 1) * heads_; }

  void compute(int64_t tile, GoldenSink& sink) override {
    const int64_t sequence = tile / heads_;
    const int64_t head = tile % heads_;
    const int64_t first = starts_[sequence];
    const int64_t end = starts_[sequence + 1];
    if (first == end) return;
    const int64_t start_slot = slots_[first + (accepted_.empty() ? 0 : accepted_[sequence] - 1)];

    condition_ = Condition::normal;
    reach_.setZero(columns_);
    drift_.setZero(columns_);
    out_.setZero();
    out_size_ = 0;
    for (int64_t t = first; t < end; ++t) {
      if (start_slot >= 0) {  // else the sequence is padding, and its output is zero
        read_token(t, head);
        const Interval stored{tile_start(slots_[t], head), state_.size()};
        advance(t == first ? tile_start(start_slot, head) : -1,
                static_cast<const std::byte*>(sink.prefetch_hint(state_id_, stored)));
        update_magnitudes(t - first);
        // Of several stores to one block, the last one stays.
        if (std::find(slots_.begin() + t + 1, slots_.begin() + end, slots_[t]) ==
            slots_.begin() + end) {
          sink.emit({state_id_, stored.first, span_of(state_), span_of(state_sizes_), condition_});
        }
      }
      sink.emit({out_id_, (t * heads_ + head) * rows_, span_of(out_), {&out_size_, 1}, condition_});
    }
  }

 private:
  int64_t tile_start(int64_t slot, int64_t head) const {
    return (slot * heads_ + head) * state_.size();
  }

  void read_token(int64_t t, int64_t head) {
    const int64_t value_row = t * heads_ + head;
    const int64_t key_row = t * key_heads_ + head / (heads_ / key_heads_);
    query_->data->read_as_double({key_row * columns_, columns_}, q_.data());
    key_->data->read_as_double({key_row * columns_, columns_}, k_.data());
    value_->data->read_as_double({value_row * rows_, rows_}, v_.data());
    beta_->data->read_as_double({value_row, 1}, &beta_value_);
    q_ *= scale_;

    double gate = 0;
    if (gate_ != nullptr) gate_->data->read_as_double({value_row, 1}, &gate);
    log_decay_.setZero();
    if (key_gate_ != nullptr)
      key_gate_->data->read_as_double({value_row * columns_, columns_}, log_decay_.data());
    log_decay_ += gate;
    decay_ = log_decay_.exp();
    decayed_key_ = decay_ * k_;
  }

  // One token of the recurrence. On a tile's first, the state is read from index `load_from`.
  void advance(int64_t load_from, const std::byte* hint) {
    if (load_from >= 0) column_sizes_.setZero();
    previous_sizes_.swap(column_sizes_);
    column_sizes_.setZero(columns_);
    const Eigen::Index band_rows = std::max<Eigen::Index>(8, kBandElements / columns_ / 8 * 8);
    for (Eigen::Index top = 0; top < rows_; top += band_rows) {
      const Eigen::Index height = std::min(band_rows, rows_ - top);
      auto band = state_.middleRows(top, height);
      auto delta = delta_.segment(top, height);
      if (load_from >= 0)
        pool_->data->read_as_double({load_from + top * columns_, band.size()}, band.data());

      delta.noalias() = band * decayed_key_.matrix().transpose();
      delta = beta_value_ * (v_.segment(top, height) - delta);
      const bool finite = delta.allFinite();
      if (load_from >= 0) raise_to_column_maxima(previous_sizes_, band, finite);
      Eigen::Index row = top;
      for (; finite && columns_ % kTile == 0 && row + kTile <= top + height; row += kTile)
        update_rows(row, hint);
      for (; row < top + height; ++row) {
        state_.row(row).array() = state_.row(row).array() * decay_ + delta_[row] * k_;
        raise_to_column_maxima(column_sizes_, state_.middleRows(row, 1), false);
        out_[row] = state_.row(row).dot(q_.matrix());
      }
    }
  }

  // The same as the loop after its call, for kTile finite rows, with each element loaded once.
  void update_rows(Eigen::Index top, const std::byte* hint) {
    using Lanes = Eigen::Array<double, kTile, 1>;
    // Otherwise Eigen asserts the alignment at each access.
    const auto at = [](double* place) {
      return Eigen::Map<Lanes>(std::assume_aligned<alignof(double)>(place));
    };
    const Eigen::Index columns = columns_;
    double* const state = &state_(top, 0);
    const std::array rows{decay_.data(), k_.data(), q_.data(), column_sizes_.data()};
    const Lanes deltas = delta_.segment<kTile>(top);
    const int64_t bytes = state_bytes_;
    const void* const ahead = hint != nullptr ? hint + top * columns * bytes : nullptr;
    std::array<Lanes, kTile> outs;
    outs.fill(Lanes::Zero());
    for (Eigen::Index j = 0; j < columns; j += kTile) {
      if (ahead != nullptr)
        __builtin_prefetch(static_cast<const std::byte*>(ahead) + j * kTile * bytes, 0, 2);
      const Lanes decay = at(rows[0] + j);
      const Lanes k = at(rows[1] + j);
      const Lanes q = at(rows[2] + j);
      std::array<Lanes, kTile> next;
#pragma GCC unroll 4
      for (int i = 0; i < kTile; ++i) {
        next[i] = at(state + i * columns + j) * decay + deltas[i] * k;
        outs[i] += next[i] * q;
      }
#pragma GCC unroll 4
      for (int i = 0; i < kTile; ++i) at(state + i * columns + j) = next[i];
      at(rows[3] + j) =
          at(rows[3] + j)
              .max(next[0].abs().max(next[1].abs()).max(next[2].abs().max(next[3].abs())));
    }
    for (int i = 0; i < kTile; ++i) out_[top + i] = outs[i].sum();
  }

  // A row that holds Inf or NaN must not loosen the bound of the others.
  template <class Band>
  static void raise_to_column_maxima(Row& maxima, const Band& band, bool finite) {
    const auto size = [&](Eigen::Index i) { return band.row(i).array().abs(); };
    Eigen::Index i = 0;
    for (; finite && i + 4 <= band.rows(); i += 4)
      maxima = maxima.max(size(i).max(size(i + 1)).max(size(i + 2).max(size(i + 3))));
    for (; i < band.rows(); ++i) maxima = maxima.max(finite_sizes(band.row(i)));
  }

  // `step` counts the tile's tokens from 0.
  void update_magnitudes(Eigen::Index step) {
    const bool finite = out_.allFinite() && delta_.allFinite();
    const double largest_v = finite ? v_.cwiseAbs().maxCoeff() : finite_sizes(v_).maxCoeff();
    const double largest_delta =
        finite ? delta_.cwiseAbs().maxCoeff() : finite_sizes(delta_).maxCoeff();

    // A narrow kernel rounds the state itself at every token, and those errors can all go one way.
    if (compute_.roundoff > 0) drift_ = decay_ * (drift_ + reach_ / 4);
    reach_ = (decay_ * reach_)
                 .max(decay_ * previous_sizes_ * (1 + log_decay_.abs().min(128.0)) +
                      eta_ * (1 + previous_sizes_));
    const double error_size =
        largest_v + eta_ + sum_underflow_ + ((reach_ + drift_) * (k_.abs() + eta_)).sum();
    delta_sizes_[step] = (std::abs(beta_value_) + eta_) * error_size + eta_;
    reach_ = reach_.max(column_sizes_ + eta_ * largest_delta);

    // The error of each earlier delta is carried on as the state itself is.
    influence_.row(step) = k_.matrix();
    state_sizes_.setZero(columns_);
    double out_squares = 0;
    for (Eigen::Index s = 0; s <= step; ++s) {
      auto w = influence_.row(s).array();
      if (s < step) {
        w *= decay_;
        w -= beta_value_ * (w * k_).sum() * k_;
      }
      state_sizes_ += (delta_sizes_[s] * w).square();
      out_squares += std::pow(delta_sizes_[s] * (w * q_).sum(), 2);
    }
    state_sizes_ = reach_ + drift_ + state_sizes_.sqrt();
    out_size_ = ((reach_ + drift_) * (q_.abs() + eta_)).sum() + std::sqrt(out_squares) + eta_ +
                sum_underflow_;

    const auto overflows = [](double size) { return size >= kOverflow && std::isfinite(size); };
    // A kernel may scale q first, and may take the output as S q + delta (k . q).
    const double query_size = (q_.abs() * k_.abs().max(1.0)).sum();
    if (decay_.maxCoeff() >= kOverflow || overflows(query_size) || overflows(error_size) ||
        overflows(delta_sizes_[step]) || overflows(out_size_) ||
        overflows(state_sizes_.maxCoeff())) {
      condition_ = Condition::overflow;
    } else if (!finite && condition_ == Condition::normal) {
      condition_ = Condition::non_finite_inputs;
    } else if (compute_.largest > 0 && condition_ == Condition::normal &&
               std::max({error_size, out_size_, state_sizes_.maxCoeff(), query_size}) >=
                   compute_.largest) {
      condition_ = Condition::narrow_overflow;
    }
  }

  const Tensor *query_, *key_, *value_, *beta_, *gate_, *key_gate_, *pool_;
  TensorId state_id_, out_id_;
  std::vector<int64_t> slots_, accepted_;
  std::vector<int64_t> starts_{0};  // each sequence's first token, and then T
  int64_t state_bytes_;
  Eigen::Index key_heads_, heads_, rows_, columns_;
  double scale_;
  ComputeType compute_;
  double eta_;
  double sum_underflow_;  // each term of a sum may underflow in a narrow compute type

  Matrix state_;
  Row q_, k_, log_decay_, decay_, decayed_key_;
  Column v_, delta_, out_;
  double beta_value_ = 0;

  Row previous_sizes_, column_sizes_;  // c and c'
  Row reach_;                          // r
  Row drift_;                          // z
  Column delta_sizes_;                 // L, per token
  Matrix influence_;                   // w, per token
  Row state_sizes_;                    // m_state
  double out_size_ = 0;                // m_out
  Condition condition_ = Condition::normal;
};

}  // namespace
}  // namespace opgate

OPGATE_EXPORT_GOLDEN(recurrent_gated_delta_rule, opgate::DeltaRuleGolden)
