#pragma once

#include "core/spec.h"

namespace opgate::swi_glu {

OpSpec spec();

}  // namespace opgate::swi_glu
