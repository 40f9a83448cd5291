// What has been learnt as an ordinary spec, whose hints lead to the probes.
#pragma once

#include <memory>

#include "core/spec.h"
#include "engine/learning/departure.h"

namespace opgate::learning {

// Lays the model over the spec that a signature and its declarations give.
OpSpec spec_of(OpSpec spec, const std::shared_ptr<const Model>& model);

Variant variant_of(const Model& model, const Departure& departure);

}  // namespace opgate::learning
