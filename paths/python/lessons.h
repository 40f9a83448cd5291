// Lets the learner ask a reference that is in Python.
#pragma once

#include "engine/learning/teacher.h"
#include "engine/specs/user_specs.h"
#include "paths/python/interface.h"

namespace opgate {

using Answerer =
    std::function<std::optional<PythonAnswer>(const PythonCall&, const std::string& question)>;

learning::Oracle oracle_of(const Answerer& answerer);

// With a case's own data as the example, and its golden as the reference. Throws InvalidCase.
learning::Model learn_from(Case test, const Registry& registry, const CaseSettings& settings,
                           const UserSpecs& specs, Python& python);

}  // namespace opgate
