// Indices and lengths for a call of any size. Nothing where the sizes leave no room for them.
#pragma once

#include "core/generator.h"
#include "engine/learning/departure.h"

namespace opgate::learning {

// It leaves out the indices in `taken`.
std::optional<Dims> draw_indices(const TensorModel& tensor, const AxisSizes& sizes,
                                 std::optional<Pattern> pattern, const Dims& taken, Random random);

// None is longer than its entry in `limits`, if there is one. A mask gets one for each row.
std::optional<Dims> draw_lengths(const TensorModel& tensor, const AxisSizes& sizes,
                                 std::optional<Pattern> pattern, Dims limits, Random random);

// Whether draw_lengths() could have given these.
bool are_legal_lengths(const TensorModel& tensor, const AxisSizes& sizes, const Dims& lengths,
                       const Dims& limits);

// The tensor's values, in its own notation.
std::vector<double> values_for(const TensorModel& tensor, const AxisSizes& sizes,
                               const Dims& lengths);

}  // namespace opgate::learning
