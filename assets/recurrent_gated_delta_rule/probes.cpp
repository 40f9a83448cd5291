// The probes that need to know the operator. Layouts, widths, options and call sequences follow
// from the rest of the spec.
#include "assets/recurrent_gated_delta_rule/probes.h"

#include <fmt/ranges.h>

#include <numeric>

#include "assets/recurrent_gated_delta_rule/contract.h"

namespace opgate::recurrent_gated_delta_rule {
namespace {

const char* const kAccepted = "num_accepted_tokens";

std::vector<std::string> all_optionals() { return {"g", "gk", kAccepted}; }

// Sequences of these lengths. Slots and accepted counts are scrambled unless they are given.
Variant sequences(std::string name, const Dims& lengths, const Dims& slots = {},
                  const Dims& accepted = {}) {
  const int64_t tokens = std::reduce(lengths.begin(), lengths.end());
  Variant variant{.name = std::move(name),
                  .sizes = {{"T", tokens},
                            {"B", std::ssize(lengths)},
                            {"Blocks", tokens + 2},
                            {"Nk", 1},
                            {"Nv", 2}},
                  .attributes = {{"actual_seq_lengths", lengths}}};
  if (!slots.empty()) variant.attributes["ssm_state_indices"] = slots;
  if (!accepted.empty()) {
    variant.attributes[kAccepted] = accepted;
    variant.present = {kAccepted};
  }
  return variant;
}

// With its own widths and every optional, a variant is the same for most cases and runs once.
Variant sized(std::string name, AxisSizes sizes) {
  sizes.insert({{"Dk", 16}, {"Dv", 16}});
  return {.name = std::move(name), .sizes = std::move(sizes), .present = all_optionals()};
}

// With one gate and then the other, whichever the case itself has.
void add_decay(std::vector<Variant>& variants, const char* name, const ValueRange& range) {
  for (const char* gate : {"g", "gk"})
    variants.push_back({.name = fmt::format("{}:{}", name, gate),
                        .ranges = {{"g", range}, {"gk", range}},
                        .present = {gate}});
}

// As speculative decoding has them: all of one length, here with each accepted count.
Variant even_sequences(int64_t length) {
  Dims accepted(length);
  std::iota(accepted.begin(), accepted.end(), 1);
  return sequences(fmt::format("length={}", length), Dims(length, length), {}, accepted);
}

std::vector<Variant> bases() {
  std::vector<Variant> variants{
      {.sizes = {{"T", 7}, {"B", 3}, {"Blocks", 9}, {"Nk", 2}, {"Nv", 4}}}};
  for (int64_t length = kContractLength; length > 0; --length) {
    variants.push_back(sequences("", {length, length}));
    variants.back().sizes["Nk"] = 2;
    variants.back().sizes["Nv"] = 4;
  }
  return variants;
}

std::vector<Variant> legal_variants() {
  std::vector<Variant> variants{
      sequences("one_token", {1}),
      sequences("first_and_last_block", {1, 2, 1, 2}, {0, 7, 3, 5, 1, 6}),
      sequences("uneven_lengths", {3, 8, 1, 6, 2, 7, 4, 5}),
      sequences("every_accepted", {1, 2, 3, 4, 5, 6, 7, 8}, {}, {1, 2, 3, 4, 5, 6, 7, 8}),
      sequences("some_accepted", {8, 3, 8, 5}, {}, {1, 2, 5, 3}),
      sequences("empty_sequences", {0, 2, 0, 3, 0}),
      sequences("long_sequence", {2, 19}),
      sequences("block_per_sequence", {3, 2}, {4, 4, 4, 0, 0}),
      sequences("padding", {1, 1, 2, 1, 1}, {-1, 0, -1, -1, 7, -1}),
      sequences("only_padding", {1, 2}, {-1, -1, -1}),
      even_sequences(2),
      even_sequences(3),
      even_sequences(4),
      {.name = "decode", .sizes = {{"T", 3}, {"B", 3}, {"Blocks", 4}}, .is_common = true},
      {.name = "three_heads_to_a_key",
       .sizes = {{"T", 2}, {"B", 2}, {"Blocks", 2}, {"Nk", 2}, {"Nv", 6}},
       .is_common = true},
      {.name = "one_head_to_a_key",
       .sizes = {{"T", 3}, {"B", 2}, {"Blocks", 3}, {"Nk", 3}, {"Nv", 3}},
       .is_common = true},
      {.name = "small_beta", .ranges = {{"beta", {1e-4, 1e-3}}}},
      {.name = "small_keys", .ranges = {{"query", {-1e-3, 1e-3}}, {"key", {-1e-3, 1e-3}}}},
      {.name = "zero_keys", .ranges = {{"key", {0, 0}}}},
      {.name = "zero_queries", .ranges = {{"query", {0, 0}}}},
      {.name = "zero_values", .ranges = {{"value", {0, 0}}}},
      {.name = "zero_state", .ranges = {{"state", {0, 0}}}},
      sized("no_spare_block", {{"T", 4}, {"B", 4}, {"Blocks", 4}}),
      sized("spare_blocks", {{"Blocks", 300}}),
      sized("widest",
            {{"T", 2}, {"B", 1}, {"Blocks", 2}, {"Nk", 1}, {"Nv", 1}, {"Dk", 512}, {"Dv", 512}}),
      // More uneven sequences than one warp or one block of threads can scan.
      sized(
          "many_tokens",
          {{"T", 4500}, {"B", 1100}, {"Blocks", 4500}, {"Nk", 1}, {"Nv", 1}, {"Dk", 2}, {"Dv", 2}}),
      // More than a 16-bit index or one axis of a GPU's grid can count.
      sized("many_sequences", {{"T", 66000},
                               {"B", 66000},
                               {"Blocks", 66000},
                               {"Nk", 1},
                               {"Nv", 1},
                               {"Dk", 1},
                               {"Dv", 1}}),
      sized(
          "many_tiles",
          {{"T", 258}, {"B", 258}, {"Blocks", 258}, {"Nk", 2}, {"Nv", 256}, {"Dk", 1}, {"Dv", 1}}),
  };
  add_decay(variants, "no_decay", {0, 0});
  add_decay(variants, "weak_decay", {-1e-3, 0});
  add_decay(variants, "strong_decay", {-30, 0});
  add_decay(variants, "underflowing_decay", {-200, -50});
  add_decay(variants, "total_decay", {-1e4, 0});
  for (const auto& [key_heads, value_heads] : {std::pair{1, 1},
                                               {1, 5},
                                               {3, 3},
                                               {2, 6},
                                               {3, 6},
                                               {3, 21},
                                               {2, 32},
                                               {16, 32},
                                               {65, 65},
                                               {1, 256},
                                               {256, 256}})
    variants.push_back(sized(fmt::format("heads={}x{}", key_heads, value_heads),
                             {{"Nk", key_heads}, {"Nv", value_heads}}));
  return variants;
}

std::vector<Variant> invalid_variants() {
  std::vector<Variant> variants{
      sequences("block_past_the_pool", {1, 1}, {0, 4}),
      sequences("accepted_none", {2, 2}, {0, 1, 2, 3}, {1, 0}),
      sequences("accepted_too_many", {2, 2}, {0, 1, 2, 3}, {3, 1}),
      sequences("negative_length", {3, -1}, {0, 1}),
      sequences("lengths_fall_short", {1, 1}, {0, 1, 2}),
  };
  variants.back().sizes["T"] = 3;
  for (Variant& variant : variants) variant.refused_under = "checked_indices";
  variants.push_back({.name = "heads=2x3", .sizes = {{"Nk", 2}, {"Nv", 3}}});
  return variants;
}

}  // namespace

ProbeHints probe_hints() {
  return {
      .bases = bases(),
      // Short keys keep the state from growing, and weak decay lets it remember where it started.
      .ranges = {{"key", {-0.25, 0.25}},
                 {"beta", {0.05, 0.95}},
                 {"g", {-0.3, 0}},
                 {"gk", {-0.3, 0}}},
      .legal = legal_variants(),
      .invalid = invalid_variants(),
  };
}

}  // namespace opgate::recurrent_gated_delta_rule
