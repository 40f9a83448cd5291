#include "mixer.h"

#include <cmath>

#include "core/literal.h"

namespace mixer {
namespace {

using namespace opgate;
using namespace opgate::graph;
using enum DType;
using enum ParameterKind;

constexpr double kEpsilon = 1e-6;

// 0, step, 2 * step and so on.
Op counting(Builder& builder, const char* name, int64_t count, int64_t step = 1) {
  std::vector<double> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<double>(i * step);
  return builder.constant(name, int32, {count}, values);
}

// Gives (T, channels).
Op convolve(Builder& builder, const Config& c, const Inputs& inputs) {
  const bool has_drafts = c.drafts > 1;
  std::vector<std::pair<std::string, Op>> tensors{
      {"x", has_drafts ? inputs.qkv : builder.reshape("tokens", inputs.qkv, {c.batch, 1, -1})},
      {"weight",
       builder.parameter("conv_weight", bfloat16, {c.taps, c.channels()}, {weight, {-0.5, 0.5}})},
      {"state", builder.parameter("conv_state", bfloat16,
                                  {c.batch, c.taps - 1 + (has_drafts ? c.drafts : 0), c.channels()},
                                  {state})}};
  if (has_drafts) {
    tensors.emplace_back("query_start_loc", counting(builder, "starts", c.batch + 1, c.drafts));
    tensors.emplace_back("num_accepted_tokens", inputs.accepted);
  }
  return builder.reshape("convolved", builder.call("conv", "causal_conv1d_update", tensors)["y"],
                         {c.tokens(), -1});
}

// x / sqrt(sum(x^2) + epsilon) is an RMS norm with a constant gamma.
Op unit_length(Builder& builder, const std::string& name, Op heads, int64_t width) {
  const auto size = static_cast<double>(width);
  const Op gamma = builder.constant(name + "_gamma", float32, {width}, {1 / std::sqrt(size)});
  return builder.call(name, "rms_norm", {{"x", heads}, {"gamma", gamma}},
                      {{"epsilon", repr(kEpsilon / size)}})["y"];
}

}  // namespace

Inputs add_inputs(Builder& builder, const Config& c) {
  Inputs inputs{
      .qkv = builder.parameter("qkv", bfloat16, {c.tokens(), c.channels()}),
      .z = builder.parameter("z", bfloat16, {c.tokens(), c.value_heads, c.value_width}),
      .g = builder.parameter("g", float32, {c.tokens(), c.value_heads}, {input, {-0.1, 0}}),
      .beta =
          builder.parameter("beta", bfloat16, {c.tokens(), c.value_heads}, {input, {0.05, 0.95}})};
  Feed every_count;
  for (int64_t count = 1; count <= c.drafts; ++count)
    every_count.steps.push_back({static_cast<double>(count)});
  if (c.drafts > 1) inputs.accepted = builder.parameter("accepted", int32, {c.batch}, every_count);
  return inputs;
}

Op add_layer(Builder& builder, const Config& c, const Inputs& inputs) {
  const Op convolved = convolve(builder, c, inputs);
  const auto heads = [&](const std::string& name, int64_t first, int64_t count, int64_t width) {
    return builder.reshape(
        name, builder.slice(name + "_channels", convolved, 1, first, first + count * width),
        {c.tokens(), count, width});
  };
  const int64_t keys = c.key_heads * c.key_width;
  // The state has a block for each token, so that any number of drafts can be taken back.
  std::vector<std::pair<std::string, Op>> tensors{
      {"query",
       unit_length(builder, "q_norm", heads("q", 0, c.key_heads, c.key_width), c.key_width)},
      {"key",
       unit_length(builder, "k_norm", heads("k", keys, c.key_heads, c.key_width), c.key_width)},
      {"value", heads("v", 2 * keys, c.value_heads, c.value_width)},
      {"state", builder.parameter("recurrent_state", float32,
                                  {c.tokens(), c.value_heads, c.value_width, c.key_width},
                                  {state, {-0.1, 0.1}})},
      {"g", inputs.g},
      {"beta", inputs.beta},
      {"actual_seq_lengths",
       builder.constant("lengths", int32, {c.batch}, {static_cast<double>(c.drafts)})},
      {"ssm_state_indices", counting(builder, "blocks", c.tokens())}};
  if (c.drafts > 1) tensors.emplace_back("num_accepted_tokens", inputs.accepted);
  const Op read =
      builder.call("delta_rule", "recurrent_gated_delta_rule", tensors,
                   {{"scale", repr(1 / std::sqrt(static_cast<double>(c.key_width)))}})["out"];

  // The gated norm: silu(z) times the norm.
  const Op gamma =
      builder.parameter("norm_weight", bfloat16, {c.value_width}, {weight, {0.5, 1.5}});
  const Op normed = builder.call("out_norm", "rms_norm", {{"x", read}, {"gamma", gamma}},
                                 {{"epsilon", repr(kEpsilon)}})["y"];
  return builder.call("gate", "swi_glu",
                      {{"x", builder.concatenate("z_and_norm", {inputs.z, normed}, -1)}})["out"];
}

Graph make_graph(const Registry& registry, const Config& config) {
  Builder builder("qwen3_next_mixer", registry);
  builder.output("mixed", add_layer(builder, config, add_inputs(builder, config)));
  return builder.build();
}

}  // namespace mixer
