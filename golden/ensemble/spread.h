// A golden, and how the runs of one ensemble spread about it.
#pragma once

#include <span>
#include <vector>

#include "core/parallel.h"
#include "golden/ensemble/slices.h"

namespace opgate::ensemble {

// Keeps a reference to the values.
struct SlicedGolden {
  SlicedGolden(const Dims& shape, std::span<const double> golden, Grid stored_on);

  struct Place {
    int64_t band, row, column, first;
  };

  // Calls visit(piece, its place) for the pieces of every row. One thread takes them in order.
  template <class Visit>
  void for_each_piece(const Visit& visit, int threads = usable_cores()) const {
    const int64_t columns = slicing.columns();
    const int64_t bands = slicing.bands();
    parallel_for(bands, threads, [&](int /*thread*/, int64_t band) {
      const int64_t end = slicing.rows() * (band + 1) / bands;
      for (int64_t row = slicing.rows() * band / bands; row < end; ++row) {
        for (int64_t column = 0; column < columns; column += kPiece) {
          const int64_t first = row * columns + column;
          visit(GoldenPiece{&values[first], std::min(kPiece, columns - column), damping(row), grid},
                Place{band, row, column, first});
        }
      }
    });
  }

  double damping(int64_t row) const { return row_sizes[row] * row_sizes[row] + least_damping; }

  Slicing slicing;
  std::span<const double> values;
  Grid grid;
  // Root mean squares of the finite values. Those of columns are relative to the whole
  // output's, and left out where columns are short.
  std::vector<double> row_sizes, column_sizes;
  double least_damping = 0;
  // Errors are kept as floats, in this unit.
  double unit = 1;
  // How often a value comes, on average. Equal values have equal errors, which do not average out.
  double repeats = 1;
};

// Takes the runs one at a time, and keeps one float for each element.
class Spread {
 public:
  explicit Spread(const SlicedGolden& golden);

  void add(const double* run);

  int runs() const { return runs_; }
  Deviations deviations(int64_t first) const {
    return {&roots_[first], golden_.unit / std::sqrt(std::max(runs_, 1))};
  }
  // The mean square of a slice's kRunTilt. It has all that the errors of its elements share.
  double tilt_variance(std::size_t cut, int64_t slice) const {
    return moments_[cut][slice].squared_tilt / std::max(runs_, 1);
  }
  // The variance of a slice's kRunEnergy over its squared mean: 2/n for n independent errors.
  double energy_variation(std::size_t cut, int64_t slice) const;

 private:
  struct Moments {
    double squared_tilt = 0, energy = 0, squared_energy = 0;
  };

  const SlicedGolden& golden_;
  int runs_ = 0;
  std::vector<float> roots_;
  std::vector<std::vector<Moments>> moments_;  // by cut and slice
};

}  // namespace opgate::ensemble
