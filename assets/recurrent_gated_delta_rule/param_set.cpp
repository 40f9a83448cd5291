#include "assets/recurrent_gated_delta_rule/param_set.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace opgate::recurrent_gated_delta_rule {
namespace {

int64_t count_sequences(const ParamPoint& point) {
  if (const auto given = point.get<int64_t>("batch_size")) return *given;
  for (const char* key : {"actual_seq_lengths", "num_accepted_tokens"}) {
    if (const auto each = point.get<Dims>(key)) return std::ssize(*each);
  }
  return point.require<int64_t>("batch_size");
}

int64_t count_tokens(const ParamPoint& point, int64_t sequences) {
  const auto given = point.get<int64_t>("num_tokens");
  if (const auto lengths = point.get<Dims>("actual_seq_lengths")) {
    if (std::ranges::any_of(*lengths, [](int64_t length) { return length < 0; }))
      throw illegal_params("actual_seq_lengths must not be negative");
    return given.value_or(std::reduce(lengths->begin(), lengths->end()));
  }
  if (const auto length = point.get<int64_t>("mtp")) {
    if (given && *given != sequences * *length)
      throw illegal_params("num_tokens must be batch_size times mtp, unless lengths are given");
    return sequences * *length;
  }
  const auto slots = point.get<Dims>("ssm_state_indices");
  return given.value_or(slots ? std::ssize(*slots) : sequences);
}

// A gate is a log decay, so it must not be positive.
void make_log_decay(ParamPoint& point, const char* key) {
  auto range = point.get<ValueRange>(key);
  if (!range || range->high < 0) return;
  point.values[key] = range->low > 0 ? ValueRange{-range->high, -range->low, range->extras}
                                     : ValueRange{range->low, 0, range->extras};
}

std::string complete(ParamPoint& point) {
  const int64_t sequences = count_sequences(point);
  const int64_t tokens = count_tokens(point, sequences);
  const auto key_width = point.require<int64_t>("dk");
  point.values.insert({{"batch_size", sequences},
                       {"num_tokens", tokens},
                       {"block_num", tokens},
                       {"scale_value", std::pow(static_cast<double>(key_width), -0.5)}});
  make_log_decay(point, "gamma_datarange");
  make_log_decay(point, "gamma_k_datarange");

  const bool has_mtp = point.values.contains("mtp") && !point.values.contains("actual_seq_lengths");
  const auto key_heads = point.require<int64_t>("nk");
  const auto value_heads = point.require<int64_t>("nv");
  std::string name = fmt::format("b{}_{}{}_nk{}_nv{}_dk{}_dv{}", sequences, has_mtp ? 'm' : 't',
                                 has_mtp ? point.require<int64_t>("mtp") : tokens, key_heads,
                                 value_heads, key_width, point.require<int64_t>("dv"));
  const DType data = point.get<DType>("data_type").value_or(DType::bfloat16);
  if (data != DType::bfloat16) name += fmt::format("_{}", info(data).name);
  if (const DType state = point.get<DType>("state_data_type").value_or(data); state != data)
    name += fmt::format("_s{}", info(state).name);
  if (point.get<bool>("state_non_contiguous").value_or(false)) {
    point.values.emplace("state_padding", Dims{0, 0, 1, 0});
    name += "_nc";
  }
  return name;
}

}  // namespace

const ParamSetForm& param_set_form() {
  static const ParamSetForm form{
      .renamed = {{"b", "batch_size"},
                  {"t", "num_tokens"},
                  {"blocks", "block_num"},
                  {"scale", "scale_value"},
                  {"has_g", "has_gamma"},
                  {"has_gk", "has_gamma_k"},
                  {"g_datarange", "gamma_datarange"},
                  {"gk_datarange", "gamma_k_datarange"},
                  {"query_dtype", "data_type"},
                  {"state_dtype", "state_data_type"}},
      .own_keys = {{"mtp", ParamType::size}, {"state_non_contiguous", ParamType::flag}},
      .complete = complete};
  return form;
}

}  // namespace opgate::recurrent_gated_delta_rule
