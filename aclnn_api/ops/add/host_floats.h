// The host's 16-bit floats, for elements.h.
#pragma once

#include "aclnn_api/ops/add/elements.h"
#include "compat/highway.h"

namespace opgate::acl {

struct HostFloats {
  using Float16 = hwy::float16_t;
  using BFloat16 = hwy::bfloat16_t;

  static float widened(auto value) { return compat::ConvertScalarTo<float>(value); }
  template <class Element>
  static Element narrowed(float value) {
    return compat::ConvertScalarTo<Element>(value);
  }
};

}  // namespace opgate::acl
