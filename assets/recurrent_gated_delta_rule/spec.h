#pragma once

#include "core/spec.h"

namespace opgate::recurrent_gated_delta_rule {

OpSpec spec();

}  // namespace opgate::recurrent_gated_delta_rule
