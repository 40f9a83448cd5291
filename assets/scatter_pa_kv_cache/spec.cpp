#include "assets/scatter_pa_kv_cache/spec.h"

#include <array>
#include <set>

#include "core/param_set.h"
#include "core/spec_tools.h"
#include "golden/loader.h"

namespace opgate::scatter_pa_kv_cache {
namespace {

using enum DType;

constexpr std::array kDtypes{bfloat16, float16, float32, int8,          uint8,      int16,
                             uint16,   int32,   uint32,  float8_e4m3fn, float8_e5m2};
constexpr std::array kUnused{"compress_lens", "compress_seq_offsets", "seq_lens"};

// In the mode PA_NZ, channels lie in groups of 32 bytes.
int64_t group_of(DType dtype) { return 32 / element_bytes(dtype); }

AxisNames grouped_axes() {
  return {{"key_cache", {"NB", "H*Dk/c", "BS", "c"}}, {"value_cache", {"NB", "H*Dv/c", "BS", "c"}}};
}

bool is_grouped(const Call& call) {
  return require_choice(call, "cache_mode", {"Norm", "PA_NZ"}) == "PA_NZ";
}

int64_t block_size(const Call& call) {
  return call.tensor("key_cache")->layout.shape[is_grouped(call) ? 2 : 1];
}
int64_t slot_count(const Call& call) {
  return call.tensor("key_cache")->layout.shape[0] * block_size(call);
}

void check(const Call& call, const AxisSizes& sizes) {
  if (call.has_argument("scatter_mode")) require_choice(call, "scatter_mode", {"None"});
  for (const char* name : kUnused) {
    if (const Tensor* tensor = call.tensor(name))
      throw bad_tensor("{} is given; in these modes it must be None", tensor->label);
  }
  const int64_t group = group_of(call.tensor("key")->dtype);
  for (const char* width : {"Dk", "Dv"}) {
    if (const int64_t channels = sizes.at("H") * sizes.at(width);
        is_grouped(call) && channels % group != 0)
      throw bad_tensor("H * {} is {}; in the mode PA_NZ it must be a multiple of {}", width,
                       channels, group);
  }
}

void fill_indices(Call& call, IndexFill fill, Random& random) {
  Tensor* slots = unfilled(call, "slot_mapping");
  if (slots == nullptr) return;
  const int64_t tokens = slots->layout.elements();
  const int64_t limit =
      slots->dtype == int32 ? std::min<int64_t>(slot_count(call), INT32_MAX) : slot_count(call);
  if (tokens > limit)
    throw bad_index("the cache has {} slots; it must have one for each of the {} tokens", limit,
                    tokens);
  set_integers(*slots, pick_slots(tokens, limit, fill, random));
}

// What a slot held before must not matter, so it holds poison.
void finish_inputs(Call& call) {
  const Tensor& mapping = *call.tensor("slot_mapping");
  const int64_t positions = block_size(call);
  std::set<int64_t> taken;
  for (const int64_t slot : integers_of(mapping)) {
    if (slot >= slot_count(call))
      throw bad_index("{} holds {}; a slot must be below {}", mapping.label, slot,
                      slot_count(call));
    if (slot >= 0 && !taken.insert(slot).second)
      throw bad_index("{} holds {} twice; slots must differ", mapping.label, slot);
  }
  for (const char* name : {"key_cache", "value_cache"}) {
    Tensor& cache = *call.tensor(name);
    const int64_t channels = cache.layout.elements() / slot_count(call);
    const int64_t run = is_grouped(call) ? group_of(cache.dtype) : channels;
    std::vector<Interval> written;
    for (const int64_t slot : taken) {
      for (int64_t first = 0; first < channels; first += run)
        written.push_back(
            {(slot / positions * channels + first) * positions + slot % positions * run, run});
    }
    cache.data = with_poison(cache.data, std::move(written));
  }
}

int64_t written_bytes(const Call& call) {
  const Tensor& key = *call.tensor("key");
  const int64_t live = std::ranges::count_if(integers_of(*call.tensor("slot_mapping")),
                                             [](int64_t slot) { return slot >= 0; });
  return live *
         ((key.layout.elements() + call.tensor("value")->layout.elements()) / key.layout.shape[0]) *
         element_bytes(key.dtype);
}

Variant with_slots(std::string name, const Dims& slots) {
  return {.name = std::move(name),
          .sizes = {{"T", std::ssize(slots)}, {"NB", 3}, {"BS", 4}},
          .attributes = {{"slot_mapping", slots}}};
}

ProbeHints probe_hints() {
  Variant past = with_slots("slot_past_the_cache", {0, 12});
  past.refused_under = "checked_indices";
  ProbeHints hints{
      .bases = {{.sizes = {{"T", 5}, {"H", 2}, {"NB", 3}, {"BS", 4}}}},
      .legal =
          {with_slots("first_and_last_slot", {11, 0, 4, 3}),
           with_slots("padding", {-1, 5, -1, 0, -1}),
           with_slots("only_padding", {-1, -1}),
           {.name = "one_token", .sizes = {{"T", 1}}, .is_common = true},
           {.name = "every_slot", .sizes = {{"T", 12}, {"NB", 3}, {"BS", 4}}},
           {.name = "blocks_of_1", .sizes = {{"NB", 9}, {"BS", 1}}},
           {.name = "blocks_of_7", .sizes = {{"BS", 7}}},
           {.name = "blocks_of_128", .sizes = {{"BS", 128}, {"Dk", 32}, {"Dv", 32}}},
           {.name = "one_head", .sizes = {{"H", 1}}},
           {.name = "many_heads", .sizes = {{"H", 67}, {"Dk", 64}, {"Dv", 32}}},
           {.name = "many_tokens",
            .sizes = {{"T", 66000}, {"NB", 600}, {"BS", 128}, {"H", 1}, {"Dk", 2}, {"Dv", 1}}}},
      .invalid = {past,
                  {.name = "unknown_mode",
                   .attributes = {{"cache_mode", "Other"}},
                   .refused_under = "checked_attributes"}}};
  // A copy by way of a narrower type shows only on such values.
  for (const DType dtype : kDtypes) {
    const ValueRange all{-info(dtype).highest, info(dtype).highest};
    hints.legal.push_back({.name = fmt::format("any_{}", dtype),
                           .ranges = {{"key", all}, {"value", all}},
                           .dtypes = {{"key", dtype}}});
  }
  return hints;
}

std::string complete(ParamPoint& point) {
  if (const auto mode = point.get<std::string>("cache_mode")) point.values.emplace("form", *mode);
  if (const auto slots = point.get<Dims>("slot_mapping"))
    point.values.emplace("t", std::ssize(*slots));
  point.values.emplace("dv", point.require<int64_t>("dk"));
  return "";
}

}  // namespace

OpSpec spec() {
  static const ParamSetForm param_set{.complete = complete};
  const auto groups = [](const char* width) {
    return [=](const AxisSizes& sizes, DType dtype) {
      return sizes.at("H") * sizes.at(width) / group_of(dtype);
    };
  };
  const auto by_keyword = [](const char* name) {
    return Signature::Entry{.parameter = name, .by_keyword = true};
  };
  OpSpec spec{
      .name = "scatter_pa_kv_cache",
      .parameters =
          {{.name = "key",
            .axes = {"T", "H", "Dk"},
            .dtypes = {kDtypes.begin(), kDtypes.end()},
            .range = {-100, 100}},
           {.name = "value", .axes = {"T", "H", "Dv"}, .dtype_like = "key", .range = {-100, 100}},
           {.name = "key_cache",
            .role = Role::in_place,
            .axes = {"NB", "BS", "H", "Dk"},
            .dtype_like = "key",
            .range = {-100, 100},
            .indexed_by = "slot_mapping",
            .indexed_within = "BS"},
           {.name = "value_cache",
            .role = Role::in_place,
            .axes = {"NB", "BS", "H", "Dv"},
            .dtype_like = "key",
            .range = {-100, 100},
            .indexed_by = "slot_mapping",
            .indexed_within = "BS"},
           {.name = "slot_mapping", .axes = {"T"}, .dtypes = {int32, int64}, .is_index = true},
           {.name = "cache_mode", .kind = Kind::string, .optional = true},
           {.name = "scatter_mode",
            .kind = Kind::string,
            .optional = true,
            .tried_values = {"None"}},
           {.name = "strides",
            .kind = Kind::int_array,
            .optional = true,
            .tried_values = {Dims{1, 1}}},
           {.name = "offsets",
            .kind = Kind::int_array,
            .optional = true,
            .tried_values = {Dims{0, 0}}}},
      .aclnn = c_signature("aclnnScatterPaKvCache",
                           {{"key"},
                            {"key_cache", "keyCacheRef"},
                            {"slot_mapping", "slotMapping"},
                            {"value"},
                            {"value_cache", "valueCacheRef"},
                            {"compress_lens", "compressLensOptional"},
                            {"compress_seq_offsets", "compressSeqOffsetOptional"},
                            {"seq_lens", "seqLensOptional"},
                            {"cache_mode", "cacheModeOptional"},
                            {"scatter_mode", "scatterModeOptional"},
                            {"strides", "stridesOptional"},
                            {"offsets", "offsetsOptional"}}),
      .torch =
          torch_signature("scatter_pa_kv_cache",
                          {{"key"},
                           {"value"},
                           {"key_cache"},
                           {"value_cache"},
                           {"slot_mapping"},
                           by_keyword("compress_lens"),
                           by_keyword("compress_seq_offsets"),
                           by_keyword("seq_lens"),
                           {.parameter = "cache_mode", .by_keyword = true, .fallback = "PA_NZ"}},
                          in_torch_npu("npu_scatter_pa_kv_cache")),
      .axes = {{"T", 1, INT32_MAX, "token"},
               {"H", 1, INT32_MAX, "head"},
               {"NB", 1, INT32_MAX, "block"},
               {"BS", 1, INT32_MAX, "position"},
               {.name = "Dk", .low = 1, .high = INT32_MAX, .is_width = true},
               {.name = "Dv", .low = 1, .high = INT32_MAX, .is_width = true}},
      .name_axes = [](const Call& call) { return is_grouped(call) ? grouped_axes() : AxisNames(); },
      .forms = {{.name = "Norm", .attributes = {{"cache_mode", "Norm"}}, .axes = AxisNames()},
                {.name = "PA_NZ",
                 .sizes = {{"Dk", 64}, {"Dv", 32}},
                 .attributes = {{"cache_mode", "PA_NZ"}},
                 .axes = grouped_axes()}},
      .derived_axes = {{"c", [](const AxisSizes&, DType dtype) { return group_of(dtype); }},
                       {"H*Dk/c", groups("Dk")},
                       {"H*Dv/c", groups("Dv")}},
      .check = check,
      .repeatable = true,
      .extensions = {{"padding", "a negative slot",
                      [](const Call& call) {
                        return std::ranges::min(integers_of(*call.tensor("slot_mapping"))) < 0;
                      }},
                     checked_indices(),
                     checked_attributes()},
      .probes = probe_hints(),
      .param_set = &param_set,
      .fill_indices = fill_indices,
      .finish_inputs = finish_inputs,
      .in_place_bytes = written_bytes,
      .golden = [] { return load_golden("scatter_pa_kv_cache"); },
  };
  for (const char* name : kUnused)
    spec.parameters.push_back(
        {.name = name, .optional = true, .axes = {"..."}, .is_index = true, .is_unused = true});
  return spec;
}

}  // namespace opgate::scatter_pa_kv_cache
