#include "golden/ensemble/spread.h"

#include <cfloat>
#include <numeric>

namespace opgate::ensemble {
namespace {

// A count sketch: equal values meet in one bucket with one sign, and others cancel on average.
double mean_repeats(const SlicedGolden& golden) {
  std::array<int64_t, 4096> buckets{};
  int64_t alone = 0;
  for (const double value : golden.values) {
    const auto bits = std::bit_cast<uint64_t>(std::fabs(value));
    // A value that the dtype holds is a fill or a copy, and has no error to repeat.
    if (bits << (12 + std::min(golden.grid.fraction_bits, 23)) == 0 || !std::isfinite(value))
      continue;
    const uint64_t mixed = (bits >> 20) * 0x9E3779B97F4A7C15;
    const uint64_t hash = (mixed ^ (mixed >> 32)) * 0xD6E8FEB86659FD93;
    buckets[hash >> 52] += static_cast<int64_t>((hash >> 50) & 2) - 1;
    ++alone;
  }
  const double together = std::inner_product(buckets.begin(), buckets.end(), buckets.begin(), 0.0);
  return std::max(1.0, together / static_cast<double>(std::max<int64_t>(alone, 1)));
}

}  // namespace

SlicedGolden::SlicedGolden(const Dims& shape, std::span<const double> golden, Grid stored_on)
    : slicing(shape),
      values(golden),
      grid(stored_on),
      row_sizes(slicing.rows()),
      column_sizes(slicing.cuts_columns() ? slicing.columns() : 0) {
  const int64_t columns = slicing.columns();
  for (int64_t row = 0; row < slicing.rows() && columns > 0; ++row) {
    double total = 0;
    const double* first = &values[row * columns];
    const auto square = [&](int64_t column) {
      const double value = first[column] * first[column];
      return value < 0x1p960 ? value : 0;
    };
#pragma omp simd reduction(+ : total)
    for (int64_t column = 0; column < columns; ++column) total += square(column);
    double* sums = column_sizes.data();
    const int64_t summed = std::ssize(column_sizes);
#pragma omp simd
    for (int64_t column = 0; column < summed; ++column) sums[column] += square(column);
    row_sizes[row] = std::sqrt(total / static_cast<double>(columns));
  }
  const double total = std::reduce(column_sizes.begin(), column_sizes.end(), DBL_MIN);
  for (double& size : column_sizes) size = std::sqrt(size / total * static_cast<double>(columns));

  // A row of nearly nothing must not outweigh the usual ones.
  std::vector<double> sizes = row_sizes;
  std::erase(sizes, 0.0);
  const auto upper_quartile = sizes.begin() + std::ssize(sizes) * 3 / 4;
  std::ranges::nth_element(sizes, upper_quartile);
  const double usual = sizes.empty() ? 1 : *upper_quartile;
  least_damping = std::max(usual * usual / 256, 0x1p-500);
  if (grid.min_exponent < FLT_MIN_EXP - 1) unit = usual;
  // Rounding errors are far below the values, so they would underflow first.
  unit = std::max(unit * 0x1p-20, 0x1p-500);
  repeats = mean_repeats(*this);
}

Spread::Spread(const SlicedGolden& golden) : golden_(golden), roots_(golden.values.size()) {
  for (const Slicing::Cut& cut : golden.slicing.cuts()) moments_.emplace_back(cut.slices);
}

void Spread::add(const double* run) {
  SliceSums<kRunTerms> sums(golden_.slicing);
  golden_.for_each_piece([&](const GoldenPiece& piece, const SlicedGolden::Place& at) {
    add_run_terms(piece, run + at.first, &roots_[at.first], golden_.unit,
                  sums.from(at.band, at.row, at.column));
  });
  for (std::size_t cut = 0; cut < moments_.size(); ++cut) {
    auto moments = moments_[cut].begin();
    for (const auto& [tilt, energy] : sums.along(golden_.slicing.cuts()[cut])) {
      moments->squared_tilt += tilt * tilt;
      moments->energy += energy;
      (moments++)->squared_energy += energy * energy;
    }
  }
  ++runs_;
}

double Spread::energy_variation(std::size_t cut, int64_t slice) const {
  const Moments& moments = moments_[cut][slice];
  const double squared_total = moments.energy * moments.energy;
  if (runs_ < 2 || !(squared_total > 0)) return 0;
  return std::max(0.0, (runs_ * moments.squared_energy / squared_total - 1) * runs_ / (runs_ - 1));
}

}  // namespace opgate::ensemble
