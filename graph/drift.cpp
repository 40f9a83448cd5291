#include "graph/drift.h"

#include <algorithm>
#include <cmath>

namespace opgate::graph {

Distance distance_of(const SourcePtr& found, const SourcePtr& wanted, const SourcePtr& golden,
                     const Value& value) {
  constexpr int64_t kPiece = 2048;
  const int64_t count = element_count(value.shape) * (is_complex(value.dtype) ? 2 : 1);
  const std::array sources{parts_of(found), parts_of(wanted), parts_of(golden)};
  std::array<std::array<double, kPiece>, 3> pieces;
  Distance distance;
  double errors = 0;
  double sizes = 0;
  for (int64_t first = 0; first < count; first += kPiece) {
    const Interval part{first, std::min(kPiece, count - first)};
    for (const int side : {0, 1, 2}) sources.at(side)->read_as_double(part, pieces.at(side).data());
    for (int64_t i = 0; i < part.count; ++i) {
      const double a = pieces[0][i];
      const double b = pieces[1][i];
      if (std::isnan(pieces[2][i])) {
        distance.has_gaps = true;
      } else if (std::isfinite(a) || std::isfinite(b)) {
        errors += (a - b) * (a - b);
        sizes += b * b;
      }
    }
  }
  if (errors != 0)
    distance.relative = std::isfinite(errors) && sizes > 0 ? std::sqrt(errors / sizes) : HUGE_VAL;
  return distance;
}

// Two right runs are each about one drift from the golden. A checked run that has itself drifted
// far is no measure.
Agreement agreement_of(double between_runs, double checked_drift) {
  constexpr double kDrifts = 3;
  constexpr double kMostTrusted = 0.02;
  constexpr double kNegligible = 1e-6;
  if (between_runs <= kDrifts * std::min(checked_drift, kMostTrusted) + kNegligible)
    return Agreement::close;
  return std::isfinite(between_runs) && between_runs <= kDrifts * checked_drift
             ? Agreement::undecidable
             : Agreement::apart;
}

}  // namespace opgate::graph
