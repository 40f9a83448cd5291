#pragma once

#include "core/spec.h"

namespace opgate::rms_norm {

OpSpec spec();
OpSpec gemma_spec();
OpSpec add_spec();
OpSpec inplace_add_spec();

}  // namespace opgate::rms_norm
