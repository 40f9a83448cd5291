#include "apps/builtin_operators.h"

#include "assets/recurrent_gated_delta_rule/spec.h"

namespace opgate {

Registry builtin_operators() { return {recurrent_gated_delta_rule::spec()}; }

}  // namespace opgate
