// Qwen3-Next's gated-delta token mixer, between its projections.
#pragma once

#include "graph/builder.h"

namespace mixer {

// The defaults are those of Qwen3-Next-80B-A3B.
struct Config {
  int64_t batch = 2;
  // Above 1, each sequence has this many draft tokens a step, and the parameter `accepted` says how
  // many of the step before stand.
  int64_t drafts = 1;
  int64_t key_heads = 16, value_heads = 32;
  int64_t key_width = 128, value_width = 128;
  int64_t taps = 4;

  int64_t tokens() const { return batch * drafts; }
  int64_t channels() const { return 2 * key_heads * key_width + value_heads * value_width; }
};

// One layer's inputs, a row for each token.
struct Inputs {
  opgate::graph::Op qkv;       // (T, channels)
  opgate::graph::Op z;         // (T, Nv, Dv)
  opgate::graph::Op g, beta;   // (T, Nv)
  opgate::graph::Op accepted;  // (B), for drafts
};

Inputs add_inputs(opgate::graph::Builder& builder, const Config& config);
// Adds a layer with its own weights and states, and gives its output, (T, Nv, Dv).
opgate::graph::Op add_layer(opgate::graph::Builder& builder, const Config& config,
                            const Inputs& inputs);
// One layer, whose output is "mixed".
opgate::graph::Graph make_graph(const opgate::Registry& registry, const Config& config = {});

}  // namespace mixer
