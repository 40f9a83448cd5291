#pragma once

#include "core/spec.h"

namespace opgate::causal_conv1d_update {

OpSpec spec();

}  // namespace opgate::causal_conv1d_update
