// Data of any size for a tensor that holds no indices or lengths.
#pragma once

#include "core/generator.h"
#include "engine/learning/departure.h"

namespace opgate::learning {

// Row-major. Fewer values than the shape has are to be repeated.
std::vector<double> draw_values(const TensorModel& tensor, const Dims& shape,
                                std::optional<Pattern> pattern, Random random);

}  // namespace opgate::learning
