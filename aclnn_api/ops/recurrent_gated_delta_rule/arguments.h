// What a launch of the delta rule hands to a back end's kernel.
#pragma once

#include <cstdint>

#include "acl/acl_base.h"
#include "aclnn_api/runtime/kernel_types.h"

namespace opgate::acl {

struct DeltaRuleArguments {
  static constexpr int64_t kMaxHeads = 256;
  static constexpr int64_t kMaxWidth = 512;

  int64_t tokens, sequences, blocks;
  int64_t key_heads, value_heads;
  int64_t key_width, value_width;
  aclDataType dtype;        // of query, key, value, beta and out
  aclDataType state_dtype;  // the same, or float32
  float scale;

  Strided<3> query, key, value, out;
  Strided<2> beta;
  Strided<4> state;
  Strided<1> lengths, slots, accepted;
  Strided<2> gate;
  Strided<3> key_gate;
};

void delta_rule_cpu(const DeltaRuleArguments& arguments, const CpuLaunch& launch);
OPGATE_CUDA_ENTRY void delta_rule_cuda(const DeltaRuleArguments& arguments,
                                       const CudaLaunch& launch);

}  // namespace opgate::acl
