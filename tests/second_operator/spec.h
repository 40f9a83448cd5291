// An operator that only the tests know. It has a scalar, tensor lists and any rank.
#pragma once

#include "core/spec.h"
#include "golden/loader.h"

namespace opgate {

inline OpSpec foreach_scale_spec() {
  return {
      .name = "foreach_scale",
      .parameters =
          {{.name = "xs", .kind = Kind::tensor_list, .axes = {"..."}, .dtypes = {DType::float32}},
           {.name = "factor", .kind = Kind::scalar},
           {.name = "outs",
            .kind = Kind::tensor_list,
            .role = Role::output,
            .dtype_like = "xs",
            .shape_like = "xs"}},
      .aclnn = {.api_name = "aclnnForeachScale",
                .function = "aclnnForeachScale",
                .entries = {{"xs"}, {"factor"}, {"outs"}}},
      .torch = {.api_name = "torch._foreach_mul",
                .function = "aten::_foreach_mul.Scalar",
                .entries = {{"xs"}, {"factor", "scalar"}, {"outs"}}},
      .golden = [] { return load_golden("foreach_scale", "foreach_golden"); },
  };
}

}  // namespace opgate
