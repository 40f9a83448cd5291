#pragma once

#include "core/spec.h"

namespace opgate::recurrent_gated_delta_rule {

ProbeHints probe_hints();

}  // namespace opgate::recurrent_gated_delta_rule
