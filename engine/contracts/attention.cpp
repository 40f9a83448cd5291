// The tensors and options of golden/ops/attention.cpp.
#include <fmt/format.h>

#include <array>
#include <numbers>

#include "engine/contracts/contract.h"

namespace opgate::contracts {
namespace {

// How many keys before and after the diagonal a query sees. -1 stands for all.
std::array<int64_t, 2> window_of(const Options& options) {
  std::array<int64_t, 2> sides{-1, -1};
  const auto given = options["window"].items();
  for (std::size_t side = 0; side < given.size(); ++side) {
    const int64_t size = given[side].is_none() ? -1 : given[side].integer().value_or(-2);
    if (side > 1 || size < -1) options.refuse("window", "a number of keys, or (left, right)");
    sides.at(side) = size;
  }
  if (options.flag("window_counts_query") && sides[0] == 0) options.refuse("window", "at least 1");
  if (options.flag("window_counts_query") && sides[0] > 0) --sides[0];
  return sides;
}

NamedValues attention_values(const Options& options) {
  const bool names_diagonal = options["causal"].string() != nullptr;
  const bool is_causal = names_diagonal || options.flag("causal");
  const auto [left, right] = window_of(options);
  const auto scale = options.number("scale");
  const double base = options.number("lse_base").value_or(0);
  if (base != 0 && base != 2) options.refuse("lse_base", "2, or None for e");
  const double empty_lse = options.number("empty_lse").value_or(-HUGE_VAL);
  if (!std::isinf(empty_lse)) options.refuse("empty_lse", "inf or -inf");
  const double softcap = options.number("softcap").value_or(0);
  if (!(softcap >= 0)) options.refuse("softcap", "positive, or 0 for none");
  return {{"layout", options.word("layout", {"BHSD", "BSHD", "THD"})},
          {"pages", options.word("pages", {"", "PSHD", "PHSD"})},
          {"diagonal",
           options.word(names_diagonal ? "causal" : "diagonal", {"top_left", "bottom_right"})},
          {"left", left},
          {"right", is_causal ? 0 : right},
          {"scale", scale ? Literal(*scale) : Literal()},
          {"softcap", softcap},
          {"alibi_bias",
           options.word("alibi_bias", {"distance", "key", "key_less_query", "key_less_last"})},
          {"lse_layout", options.word("lse_layout", {"HS", "SH"})},
          {"lse_unit", base == 2 ? std::numbers::ln2 : 1.0},
          {"empty_lse", empty_lse}};
}

Form attention_form(const Options& options) {
  Form form{.axes = {{"B", 1, INT32_MAX},
                     {"G", 1, INT32_MAX},
                     {"H", 1, INT32_MAX},
                     {"Q", 1, INT32_MAX},
                     {"D", 1, INT32_MAX, "", true},
                     {"E", 1, INT32_MAX, "", true}},
            .values = attention_values(options)};
  const auto is = [&](const char* name, const char* word) { return form.values.at(name) == word; };
  const bool is_packed = is("layout", "THD");
  const bool is_paged = !is("pages", "");
  const auto axes = [&](const char* heads, const char* tokens, bool has_heads_first) {
    return fmt::format("{}{} {} ", is_packed ? "" : "B ", has_heads_first ? heads : tokens,
                       has_heads_first ? tokens : heads);
  };
  const std::string queries = axes("G*H", "Q", is("layout", "BHSD"));
  std::string keys = axes("H", "K", is("layout", "BHSD"));
  if (is_paged) keys = is("pages", "PSHD") ? "P S H " : "P H S ";
  // With the usual range the softmax would be nearly flat.
  form.inputs = {{"q", shaped(queries + "D", {{-8, 8}})},
                 {"k", shaped(keys + "D")},
                 {"v", shaped(keys + "E")}};
  if (is_packed) form.inputs.emplace_back("cu_seqlens_q", holding("B+1", "offsets", "Q"));
  if (is_paged) {
    form.inputs.emplace_back("block_table", holding("B N", "indexes", "P"));
    form.inputs.emplace_back("seq_lens", holding("B", "lengths", "N*S"));
    form.axes.insert(form.axes.end(),
                     {{"P", 1, INT32_MAX}, {"N", 1, INT32_MAX}, {"S", 1, INT32_MAX, "", true}});
  } else {
    if (is_packed) form.inputs.emplace_back("cu_seqlens_k", holding("B+1", "offsets", "K"));
    form.axes.push_back({"K", 1, INT32_MAX});
  }
  if (options.flag("alibi"))
    form.inputs.emplace_back("alibi_slopes", shaped("G*H", {{0.004, 0.5}}));
  if (options.flag("sinks")) form.inputs.emplace_back("sink_logits", shaped("G*H", {{0, 6}}));
  form.outputs = {{"out", shaped(queries + "E")}};
  if (options.flag("lse"))
    form.outputs.emplace_back("sums", shaped(axes("G*H", "Q", is("lse_layout", "HS"))));
  return form;
}

}  // namespace

const Contract& attention() {
  static const Contract contract{
      "attention",
      {"layout", "pages", "causal", "diagonal", "window", "window_counts_query", "scale", "softcap",
       "alibi", "alibi_bias", "sinks", "lse", "lse_base", "lse_layout", "empty_lse"},
      {"q", "k", "v", "cu_seqlens_q", "cu_seqlens_k", "block_table", "seq_lens", "alibi_slopes",
       "sink_logits"},
      attention_form};
  return contract;
}

}  // namespace opgate::contracts
