#pragma once

#include "core/spec.h"

namespace opgate::scatter_pa_kv_cache {

OpSpec spec();

}  // namespace opgate::scatter_pa_kv_cache
