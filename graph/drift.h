// How far the values of two runs are apart.
#pragma once

#include "graph/graph.h"

namespace opgate::graph {

struct Distance {
  // norm(found - wanted) / norm(wanted). It is infinite if only one of them is finite somewhere.
  double relative = 0;
  // Whether elements were left out, since the golden is NaN there.
  bool has_gaps = false;
};

// A golden gives NaN for what a contract leaves open, and so for all that follows from that.
Distance distance_of(const SourcePtr& found, const SourcePtr& wanted, const SourcePtr& golden,
                     const Value& value);

// Whether another's kernels, which may round otherwise in the optimised run, have done only that.
enum class Agreement : std::uint8_t { close, undecidable, apart };
Agreement agreement_of(double between_runs, double checked_drift);

}  // namespace opgate::graph
