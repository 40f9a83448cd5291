// Faults in how a result is stored. Each element's error is small, so they are told by their form.
#include <bitset>

#include "golden/ensemble/ensemble_comparator.h"

namespace opgate::ensemble {

bool EnsembleComparator::is_truncated(const void* actual, int base) const {
  const Spread* noise = spread(base);
  if (noise == nullptr || !is_float(expected_.dtype)) return false;
  // Where in the upper half of a last place the values lie that were cut down. Equal values would
  // go down together in a correct kernel too.
  std::bitset<32> places;
  int64_t telling = 0;
  int64_t others = 0;
  const Deviations sigmas = noise->deviations(0);
  for (int64_t i = 0; i < std::ssize(golden_.values); ++i) {
    const double g = golden_.values[i];
    const double step = golden_.grid.last_place(g);
    const double margin = 4 * sigmas.roots[i] * sigmas.factor / step;
    if (!(margin < 0.25) || golden_.grid.nearest(g) == g) continue;
    const double cut = (g - load_element(expected_.dtype, actual, i)) / std::copysign(step, g);
    ++telling;
    if (std::isnan(cut) || std::fabs(cut - 0.5) >= 0.5 + margin) {
      ++others;
    } else if (cut > 0.5 + margin && cut < 1) {
      places.set(static_cast<std::size_t>(64 * (cut - 0.5)));
    }
    if (others > 8 + telling / 4) return false;
  }
  return places.count() >= 24 && others <= telling / 200;
}

bool EnsembleComparator::went_through(DType narrow, const void* actual, const double* run) const {
  const Grid grid = Grid::of(narrow);
  int64_t telling = 0;
  for (int64_t i = 0; i < std::ssize(golden_.values); ++i) {
    const double value = load_element(expected_.dtype, actual, i);
    if (!std::isfinite(value)) continue;
    if (grid.nearest(value) != value) return false;
    const double g = golden_.values[i];
    // A small term may be lost in a 16-bit operand, and leave a round number.
    const bool is_off_grid = std::fabs(grid.nearest(g) - g) > grid.last_place(g) / 16;
    telling += static_cast<int>(is_off_grid && grid.nearest(run[i]) != run[i]);
  }
  return static_cast<double>(telling) >= 8 * golden_.repeats &&
         4 * telling >= std::ssize(golden_.values);
}

}  // namespace opgate::ensemble
