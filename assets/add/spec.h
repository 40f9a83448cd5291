#pragma once

#include "core/spec.h"

namespace opgate::add {

OpSpec spec();
OpSpec inplace_spec();

}  // namespace opgate::add
