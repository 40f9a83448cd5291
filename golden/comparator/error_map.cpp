#include "golden/comparator/error_map.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

namespace opgate {
namespace {

constexpr int64_t kMostCells = 32;
constexpr std::array kBinStarts{1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2, HUGE_VAL};

void add_counts(std::vector<int64_t>& total, const std::vector<int64_t>& more) {
  std::ranges::transform(total, more, total.begin(), std::plus());
}

}  // namespace

HeatMap::Side ErrorMap::side(int axis) const {
  if (axis < 0) return {};
  const int64_t size = tensor_.layout.shape[axis];
  return {axis, axis < std::ssize(tensor_.axis_nouns) ? tensor_.axis_nouns[axis] : "", size,
          std::min(size, kMostCells)};
}

void ErrorMap::start() {
  const int rank = static_cast<int>(tensor_.layout.shape.size());
  pitches_ = row_major_strides(tensor_.layout.shape);
  histogram_.resize(kBinStarts.size() + 1);
  if (rank > 2) maps_.push_back({side(0), side(1)});
  if (rank > 0) maps_.push_back({side(rank - 2), side(rank - 1)});
  for (HeatMap& map : maps_) map.counts.resize(map.rows.cells * map.columns.cells);
}

int64_t ErrorMap::cell_on(const HeatMap::Side& side, int64_t index) const {
  return side.axis < 0 ? 0 : index / pitches_[side.axis] % side.size * side.cells / side.size;
}

void ErrorMap::add(const Difference& error) {
  if (histogram_.empty()) start();
  ++histogram_[std::ranges::upper_bound(kBinStarts, error.relative_error) - kBinStarts.begin()];
  for (HeatMap& map : maps_)
    ++map.counts[cell_on(map.rows, error.index) * map.columns.cells +
                 cell_on(map.columns, error.index)];
}

void ErrorMap::merge(const ErrorMap& other) {
  if (other.histogram_.empty()) return;
  if (histogram_.empty()) start();
  add_counts(histogram_, other.histogram_);
  for (std::size_t i = 0; i < maps_.size(); ++i) add_counts(maps_[i].counts, other.maps_[i].counts);
}

}  // namespace opgate
