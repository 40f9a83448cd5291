// Between declarations and what is learnt, in both directions.
#pragma once

#include "core/declarations.h"
#include "engine/learning/model.h"

namespace opgate::learning {

// Each overrides only what it states. `sizes` are the example's.
void declare(TensorModel& tensor, const TensorDeclaration& declared);
void declare(Model& model, const Declarations& declarations, const AxisSizes& sizes);

// What every probe keeps as the example has it, in words. Empty if nothing is kept.
std::string kept_by(const Model& model);

// A class in Python, which a user can give as a spec.
std::string declaration_of(const Model& model);

}  // namespace opgate::learning
