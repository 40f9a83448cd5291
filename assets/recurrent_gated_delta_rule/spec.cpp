#include "assets/recurrent_gated_delta_rule/spec.h"

#include "assets/recurrent_gated_delta_rule/contract.h"
#include "assets/recurrent_gated_delta_rule/indices.h"
#include "assets/recurrent_gated_delta_rule/param_set.h"
#include "assets/recurrent_gated_delta_rule/probes.h"
#include "core/spec_tools.h"
#include "golden/loader.h"

namespace opgate::recurrent_gated_delta_rule {

OpSpec spec() {
  using enum DType;
  constexpr const char* kName = "recurrent_gated_delta_rule";
  return {
      .name = kName,
      .parameters =
          {
              {.name = "query",
               .axes = {"T", "Nk", "Dk"},
               .dtypes = {bfloat16, float16},
               .range = {-1, 1}},
              {.name = "key", .axes = {"T", "Nk", "Dk"}, .dtype_like = "query", .range = {-1, 1}},
              {.name = "value",
               .axes = {"T", "Nv", "Dv"},
               .dtype_like = "query",
               .any_magnitude = true},
              {.name = "beta",
               .axes = {"T", "Nv"},
               .dtype_like = "query",
               .range = {0x1p-8, 1 - 0x1p-8}},
              {.name = "state",
               .role = Role::in_place,
               .axes = {"Blocks", "Nv", "Dv", "Dk"},
               .dtypes = {float32},
               .dtype_like = "query",
               .indexed_by = "ssm_state_indices",
               .any_magnitude = true},
              {.name = "actual_seq_lengths", .axes = {"B"}, .dtypes = {int32}, .is_index = true},
              {.name = "ssm_state_indices", .axes = {"T"}, .dtypes = {int32}, .is_index = true},
              {.name = "g",
               .optional = true,
               .axes = {"T", "Nv"},
               .dtypes = {float32},
               .range = {-1, 0}},
              {.name = "gk",
               .optional = true,
               .axes = {"T", "Nv", "Dk"},
               .dtypes = {float32},
               .range = {-1, 0}},
              {.name = "num_accepted_tokens",
               .optional = true,
               .axes = {"B"},
               .dtypes = {int32},
               .is_index = true},
              {.name = "scale", .kind = Kind::float32, .tried_values = {0.7, 1.0, 0.01, 3.0, -0.5}},
              {.name = "out",
               .role = Role::output,
               .axes = {"T", "Nv", "Dv"},
               .dtype_like = "query"},
          },
      .aclnn = {.api_name = "aclnnRecurrentGatedDeltaRule",
                .function = "aclnnRecurrentGatedDeltaRule",
                .entries = {{"query"},
                            {"key"},
                            {"value"},
                            {"beta"},
                            {"state", "stateRef"},
                            {"actual_seq_lengths", "actualSeqLengths"},
                            {"ssm_state_indices", "ssmStateIndices"},
                            {"g"},
                            {"gk"},
                            {"num_accepted_tokens", "numAcceptedTokens"},
                            {"scale", "scaleValue"},
                            {"out"}}},
      .torch = {.api_name = "torch.ops.opgate.recurrent_gated_delta_rule",
                .function = "opgate::recurrent_gated_delta_rule",
                .entries = {{"query"},
                            {"key"},
                            {"value"},
                            {"state"},
                            {.parameter = "beta", .by_keyword = true},
                            {.parameter = "scale", .optional = true, .by_keyword = true},
                            {.parameter = "actual_seq_lengths", .by_keyword = true},
                            {.parameter = "ssm_state_indices", .by_keyword = true},
                            {.parameter = "num_accepted_tokens", .by_keyword = true},
                            {.parameter = "g", .by_keyword = true},
                            {.parameter = "gk", .by_keyword = true},
                            {"out"}},
                .stands_in_for = in_torch_npu("npu_recurrent_gated_delta_rule")},
      .axes = {{"T", 1, INT32_MAX, "token"},
               {"B", 1, INT32_MAX, "sequence"},
               {"Blocks", 1, INT32_MAX, "block"},
               {"Nk", 1, 256, "head"},
               {"Nv", 1, 256, "head"},
               {.name = "Dk", .low = 1, .high = 512, .is_width = true},
               {.name = "Dv", .low = 1, .high = 512, .is_width = true}},
      .constraints = {{"Nv must be a multiple of Nk",
                       [](const AxisSizes& size) { return size.at("Nv") % size.at("Nk") == 0; }}},
      // Users know these numbers for a float32 state too. The strict bound is what holds it tight.
      .tolerances = {{float32, default_tolerance(bfloat16)}},
      .repeatable = true,
      .extensions = extensions(),
      .measures = {{"length", sequence_lengths}},
      .probes = probe_hints(),
      .param_set = &param_set_form(),
      .fill_indices = fill_indices,
      .finish_inputs = finish_inputs,
      .in_place_bytes = state_bytes,
      .golden = [] { return load_golden(kName); },
  };
}

}  // namespace opgate::recurrent_gated_delta_rule
