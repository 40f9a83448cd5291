// What has been learnt as an ordinary spec, whose hints lead to the probes.
#pragma once

#include "core/spec.h"
#include "engine/learning/model.h"

namespace opgate::learning {

// Each tensor's data comes from OpSpec::fill_indices, by the attribute that kPatterns names.
OpSpec spec_of(const std::string& name, const Model& model);

inline constexpr const char* kPatterns = "the patterns";

}  // namespace opgate::learning
