#pragma once

#include "core/spec.h"

namespace opgate::apply_rotary_pos_emb {

OpSpec spec();
OpSpec v2_spec();

}  // namespace opgate::apply_rotary_pos_emb
