#include "assets/causal_conv1d_update/spec.h"

#include "assets/causal_conv1d_update/sequences.h"
#include "core/param_set.h"
#include "core/spec_tools.h"
#include "golden/loader.h"

namespace opgate::causal_conv1d_update {
namespace {

using enum DType;

constexpr const char* kAccepted = "num_accepted_tokens";

AxisNames token_axes() { return {{"x", {"T", "D"}}, {"y", {"T", "D"}}}; }

void check(const Call& call, const AxisSizes& sizes) {
  if (!call.text("activation").empty()) require_choice(call, "activation", {"silu", "none"});
  const bool has_accepted = call.tensor(kAccepted) != nullptr;
  if (sizes.contains("T") && (!has_accepted || call.tensor("query_start_loc") == nullptr))
    throw bad_tensor("x has rank 2, so query_start_loc and num_accepted_tokens are required");
  if (has_accepted && sizes.at("K") != 4)
    throw bad_tensor("K is {}; with num_accepted_tokens it must be 4", sizes.at("K"));
  if (sizes.at("N") < sizes.at("B"))
    throw bad_tensor("N is {}; it must be at least B, which is {}", sizes.at("N"), sizes.at("B"));
}

std::vector<Extension> extensions() {
  const auto in_some_sequence = [](auto holds) {
    return [=](const Call& call) {
      return std::ranges::any_of(sequences_of(call),
                                 [&](const Sequence& each) { return holds(each, call); });
    };
  };
  return {{"float32", "float32 data",
           [](const Call& call) { return call.tensor("x")->dtype == float32; }},
          {"any_width", "a D that is no multiple of 16 from 64 to 16384",
           [](const Call& call) {
             const int64_t width = call.tensor("x")->layout.shape.back();
             return width < 64 || width > 16384 || width % 16 != 0;
           }},
          {"any_batch", "more than 1024 sequences, or a mean of more than 8 tokens",
           [](const Call& call) {
             const int64_t count = std::ssize(sequences_of(call));
             return count > 1024 || call.tensor("x")->layout.shape[0] > 8 * count;
           }},
          {"empty_sequences", "a sequence of 0 tokens",
           in_some_sequence([](const Sequence& each, const Call&) { return each.length == 0; })},
          {"last_history", "an accepted count of SL - K + 2",
           in_some_sequence([](const Sequence& each, const Call& call) {
             return each.accepted == room_in(call);
           })},
          {"default_activation", "a null or empty activation",
           [](const Call& call) { return call.text("activation").empty(); }},
          any_strides(),
          checked_indices()};
}

Variant decode() {
  return {.name = "decode",
          .sizes = {{"B", 3}, {"N", 5}, {"SL", 5}},
          .axes = AxisNames(),
          .absent = {"query_start_loc"}};
}

Variant speculative() {
  return {.name = "speculative",
          .sizes = {{"T", 7}, {"B", 3}, {"N", 5}, {"K", 4}, {"SL", 7}},
          .present = {"query_start_loc", kAccepted},
          .axes = token_axes()};
}

Variant drafts(std::string name, const Dims& starts, const Dims& accepted,
               int64_t state_length = 11) {
  return changed(speculative(),
                 {.name = std::move(name),
                  .sizes = {{"T", starts.back()},
                            {"B", std::ssize(accepted)},
                            {"N", std::ssize(accepted) + 2},
                            {"SL", state_length}},
                  .attributes = {{"query_start_loc", starts}, {kAccepted, accepted}}});
}

Variant in_rows(std::string name, const Dims& rows, int null_row) {
  return changed(decode(), {.name = std::move(name),
                            .sizes = {{"B", std::ssize(rows)}, {"N", 6}},
                            .attributes = {{"cache_indices", rows}, {"null_block_id", null_row}},
                            .present = {"cache_indices"}});
}

ProbeHints probe_hints() {
  ProbeHints hints{
      .bases = {{.sizes = {{"T", 7}, {"B", 3}, {"N", 5}, {"K", 4}, {"SL", 7}}}},
      .legal = {drafts("every_length", {0, 1, 3, 6, 10, 15, 21, 28, 36}, {1, 1, 1, 1, 1, 1, 1, 1}),
                drafts("every_accepted", {0, 1, 9, 11, 12, 20, 23, 24, 26, 34},
                       {8, 7, 6, 5, 4, 3, 2, 1, 0}),
                drafts("full_state", {0, 4, 8}, {3, 2}, 6),
                drafts("last_history", {0, 4, 5}, {4, 4}, 6),
                drafts("empty_sequences", {0, 0, 2, 2, 6, 6}, {1, 2, 0, 1, 1}),
                drafts("long_sequence", {0, 40, 42}, {17, 1}, 45),
                in_rows("first_and_last_row", {5, 0, 2}, -1),
                in_rows("null_block=-1", {-1, 0, -1, 5, -1}, -1),
                in_rows("null_block=0", {0, 3, 0, 5}, 0),
                in_rows("null_block=3", {0, 3, 3, 5}, 3),
                in_rows("only_null_blocks", {-1, -1}, -1),
                changed(decode(), {.name = "one_sequence",
                                   .sizes = {{"B", 1}, {"N", 1}},
                                   .attributes = {{"null_block_id", -1}},
                                   .is_common = true}),
                changed(decode(),
                        {.name = "1024_sequences", .sizes = {{"B", 1024}, {"N", 1025}, {"D", 64}}}),
                changed(decode(), {.name = "many_sequences",
                                   .sizes = {{"B", 66000}, {"N", 66000}, {"D", 1}}}),
                {.name = "widest", .sizes = {{"D", 16384}}},
                {.name = "D=1040", .sizes = {{"D", 1040}}},
                {.name = "exponential_overflows",
                 .attributes = {{"activation", "silu"}},
                 .ranges = {{"x", {-200, 200}}}}},
      .invalid = {in_rows("row_past_the_pool", {0, 6}, -1),
                  drafts("accepted_too_many", {0, 1, 2}, {1, 10}),
                  drafts("falling_starts", {0, 3, 2, 4}, {1, 1, 1}),
                  drafts("state_too_short", {0, 5}, {1}, 6)}};
  for (Variant& variant : hints.invalid) variant.refused_under = "checked_indices";
  hints.invalid.push_back({.name = "unknown_activation", .attributes = {{"activation", "relu"}}});
  for (const int taps : {2, 3, 4}) {
    for (const int spare : {0, 2})
      hints.legal.push_back(
          changed(decode(), {.name = fmt::format("K={}:SL={}", taps, taps - 1 + spare),
                             .sizes = {{"K", taps}, {"SL", taps - 1 + spare}},
                             .absent = {kAccepted}}));
  }
  return hints;
}

std::string complete(ParamPoint& point) {
  if (const auto starts = point.get<Dims>("query_start_loc"); starts && !starts->empty())
    point.values.insert({{"b", std::ssize(*starts) - 1}, {"t", starts->back()}});
  if (point.values.contains("t")) point.values.emplace("form", "speculative");
  point.values.emplace("k", int64_t{4});
  point.values.insert(
      {{"sl", point.require<int64_t>("k") - 1}, {"n", point.require<int64_t>("b") + 1}});
  return "";
}

Parameter index_tensor(const char* name, const char* axis, bool is_unused = false) {
  return {.name = name,
          .optional = true,
          .axes = {axis},
          .dtypes = {int32},
          .is_index = true,
          .is_unused = is_unused};
}

Signature::Entry keyword(const char* name, const char* label = "", const Literal& fallback = {}) {
  return {.parameter = name, .label = label, .by_keyword = true, .fallback = fallback};
}

}  // namespace

OpSpec spec() {
  static const ParamSetForm param_set{.complete = complete};
  return {
      .name = "causal_conv1d_update",
      .parameters =
          {{.name = "x",
            .axes = {"B", "1", "D"},
            .dtypes = {bfloat16, float16, float32},
            .any_magnitude = true},
           {.name = "weight", .axes = {"K", "D"}, .dtype_like = "x", .range = {-1, 1}},
           {.name = "state",
            .role = Role::in_place,
            .axes = {"N", "SL", "D"},
            .dtype_like = "x",
            .indexed_by = "cache_indices",
            .any_magnitude = true},
           {.name = "bias",
            .optional = true,
            .axes = {"D"},
            .dtype_like = "x",
            .any_magnitude = true},
           index_tensor("query_start_loc", "B+1"),
           index_tensor("cache_indices", "B"),
           index_tensor(kAccepted, "B"),
           index_tensor("block_idx_last_scheduled_token", "B", true),
           index_tensor("initial_state_idx", "B", true),
           {.name = "activation", .kind = Kind::string, .tried_values = {"silu", "none"}},
           {.name = "null_block_id", .kind = Kind::int64, .tried_values = {-1, 0}},
           {.name = "max_query_len", .kind = Kind::int64, .tried_values = {-1}},
           {.name = "y", .role = Role::output, .axes = {"B", "1", "D"}, .dtype_like = "x"}},
      .aclnn =
          c_signature("aclnnCausalConv1dUpdate",
                      {{"x"},
                       {"weight"},
                       {"state", "convStatesRef"},
                       {"bias", "biasOptional"},
                       {"query_start_loc", "queryStartLocOptional"},
                       {"cache_indices", "cacheIndicesOptional"},
                       {kAccepted, "numAcceptedTokensOptional"},
                       {"block_idx_last_scheduled_token", "blockIdxLastScheduledTokenOptional"},
                       {"initial_state_idx", "initialStateIdxOptional"},
                       {.parameter = "activation", .optional = true},
                       {"null_block_id", "nullBlockId"},
                       {"max_query_len", "maxQueryLen"},
                       {"y"}}),
      .torch =
          torch_signature("causal_conv1d_update",
                          {{"x"},
                           {"state", "conv_state"},
                           {"weight"},
                           keyword("bias"),
                           keyword("activation", "", "silu"),
                           keyword("cache_indices", "conv_state_indices"),
                           keyword(kAccepted),
                           keyword("query_start_loc"),
                           keyword("max_query_len", "", -1),
                           keyword("null_block_id", "", 0),
                           keyword("block_idx_last_scheduled_token"),
                           keyword("initial_state_idx"),
                           {"y"}},
                          {{"cann_ops_transformer.causal_conv1d_update", "cann_ops_transformer"}}),
      .axes = {{"T", 1, INT32_MAX, "token"},
               {"B", 1, INT32_MAX, "sequence"},
               {"N", 1, INT32_MAX, "block"},
               {"K", 2, 4},
               {"SL", 1, INT32_MAX, "position"},
               {.name = "D", .low = 1, .high = INT32_MAX, .is_width = true}},
      .constraints = {{"SL must be at least K - 1",
                       [](const AxisSizes& size) { return size.at("SL") >= size.at("K") - 1; }}},
      .name_axes =
          [](const Call& call) {
            return require_rank(*call.tensor("x"), 2, 3) == 2 ? token_axes() : AxisNames();
          },
      .forms = {decode(), speculative()},
      .check = check,
      .extensions = extensions(),
      .probes = probe_hints(),
      .param_set = &param_set,
      .fill_indices = fill_indices,
      .finish_inputs = finish_inputs,
      .in_place_bytes = state_bytes,
      .golden = [] { return load_golden("causal_conv1d_update"); },
  };
}

}  // namespace opgate::causal_conv1d_update
