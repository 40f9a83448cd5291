// The keys that pytest suites of the delta rule use, and their defaults.
#pragma once

#include "core/param_set.h"

namespace opgate::recurrent_gated_delta_rule {

const ParamSetForm& param_set_form();

}  // namespace opgate::recurrent_gated_delta_rule
