// The ways in which an output is cut into slices, each of which has its own statistics.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <vector>

#include "core/layout.h"
#include "golden/ensemble/terms.h"

namespace opgate::ensemble {

// An output seen as a matrix. Short last axes are joined, so that a row is worth a statistic.
class Slicing {
 public:
  // The slices along the axes from `first_axis` to `last_axis`, taken together.
  struct Cut {
    int first_axis = 0;
    int last_axis = -1;
    int64_t slices = 1;
    int64_t pitch = 1;  // in rows; 0 for the cut into columns
  };

  explicit Slicing(Dims shape);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  bool cuts_columns() const { return cuts_.back().pitch == 0; }
  // The first is the whole output.
  const std::vector<Cut>& cuts() const { return cuts_; }
  // Stretches of rows for threads to take. The shape alone decides them, and so the sums' order.
  int64_t bands() const {
    return std::clamp<int64_t>(std::min(rows_ * columns_ >> 17, rows_ / 128), 1, 32);
  }
  // In Python's notation, such as "[:, 3]". The output's first element is at `origin`.
  std::string name(const Cut& cut, int64_t slice, const Dims& origin) const;

 private:
  Dims shape_;
  int64_t rows_ = 1, columns_ = 1;
  std::vector<Cut> cuts_{Cut()};
};

// Sums of some terms by row and by column, from which those of any slice follow.
template <std::size_t Terms>
class SliceSums {
 public:
  using Row = std::array<double, Terms>;

  explicit SliceSums(const Slicing& slicing)
      : rows_(slicing.rows()), columns_(slicing.cuts_columns() ? slicing.bands() : 0) {
    for (auto& band : columns_) band.fill(std::vector<double>(slicing.columns()));
  }

  Sums<Terms> from(int64_t band, int64_t row, int64_t column) {
    Sums<Terms> sums{rows_[row], {}};
    for (std::size_t term = 0; term < Terms && !columns_.empty(); ++term)
      sums.columns[term] = &columns_[band][term][column];
    return sums;
  }

  std::vector<Row> along(const Slicing::Cut& cut) const {
    std::vector<Row> sums(cut.slices);
    for (const auto& band : columns_) {
      for (std::size_t term = 0; term < Terms && cut.pitch == 0; ++term) {
        for (int64_t slice = 0; slice < cut.slices; ++slice) sums[slice][term] += band[term][slice];
      }
    }
    for (int64_t row = 0; row < std::ssize(rows_) && cut.pitch > 0; ++row) {
      Row& sum = sums[row / cut.pitch % cut.slices];
      for (std::size_t term = 0; term < Terms; ++term) sum[term] += rows_[row][term];
    }
    return sums;
  }

 private:
  std::vector<Row> rows_;
  std::vector<std::array<std::vector<double>, Terms>> columns_;  // by band
};

}  // namespace opgate::ensemble
