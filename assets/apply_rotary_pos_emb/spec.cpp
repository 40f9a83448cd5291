#include "assets/apply_rotary_pos_emb/spec.h"

#include "core/param_set.h"
#include "core/spec_tools.h"
#include "golden/loader.h"

namespace opgate::apply_rotary_pos_emb {
namespace {

using enum DType;

// The C API numbers them from 1.
std::vector<std::string> layouts() { return {"BSND", "SBND", "BNSD", "TND"}; }

// With `is_shared`, all sequences have one table.
AxisNames axes_for(const std::string& layout, bool is_shared) {
  AxisNames axes;
  for (const char letter : layout) {
    const std::string axis(1, letter);
    axes["query"].push_back(letter == 'N' ? "Nq" : axis);
    axes["key"].push_back(letter == 'N' ? "Nk" : axis);
    const std::string table_axis = letter == 'D' ? "R" : axis;
    axes["cos"].push_back(letter == 'N' || (letter == 'B' && is_shared) ? "1" : table_axis);
  }
  axes["sin"] = axes["cos"];
  return axes;
}

std::string layout_of(const Call& call) {
  if (call.has_argument("layout_name")) return require_choice(call, "layout_name", layouts());
  const int64_t number = std::get<int64_t>(call.argument("layout_id").value);
  if (number < 1 || number > 4) throw bad_attribute("layout is {}; it must be from 1 to 4", number);
  return layouts()[number - 1];
}

AxisNames name_axes(const Call& call) {
  const std::string layout = layout_of(call);
  const Dims& query = call.tensor("query")->layout.shape;
  const Dims& table = call.tensor("cos")->layout.shape;
  const std::size_t batch = layout.find('B');
  return axes_for(layout, batch < std::min(query.size(), table.size()) && table[batch] == 1 &&
                              query[batch] != 1);
}

void check(const Call& call, const AxisSizes& sizes) {
  const std::string mode = require_choice(call, "rotary_mode", {"half", "interleave", "quarter"});
  const int64_t parts = mode == "quarter" ? 4 : 2;
  if (sizes.at("D") % parts != 0 || sizes.at("R") % parts != 0)
    throw bad_tensor("D is {} and R is {}; in the mode {} both must be multiples of {}",
                     sizes.at("D"), sizes.at("R"), mode, parts);
}

std::vector<Variant> forms() {
  std::vector<Variant> all;
  for (const bool is_shared : {false, true}) {
    for (int number = 0; const std::string& layout : layouts()) {
      ++number;
      if (is_shared && layout == "TND") continue;
      all.push_back({.name = layout + (is_shared ? "_shared" : ""),
                     .sizes = {{"B", 2}, {"S", 3}, {"T", 5}},
                     .attributes = {{"layout_id", number}, {"layout_name", layout}},
                     .axes = axes_for(layout, is_shared)});
    }
  }
  return all;
}

ProbeHints probe_hints() {
  ProbeHints hints{.bases = {{.sizes = {{"B", 2}, {"S", 3}, {"T", 5}, {"Nq", 4}, {"Nk", 2}}}}};
  for (const char* mode : {"half", "interleave", "quarter"}) {
    for (const auto& [head, turned] : {std::pair{4, 4},
                                       {6, 6},
                                       {36, 36},
                                       {64, 64},
                                       {66, 34},
                                       {128, 32},
                                       {128, 128},
                                       {136, 132},
                                       {256, 64},
                                       {1024, 1024}})
      hints.legal.push_back({.name = fmt::format("{}:D={}:R={}", mode, head, turned),
                             .sizes = {{"D", head}, {"R", turned}},
                             .attributes = {{"rotary_mode", mode}}});
  }
  hints.legal.insert(
      hints.legal.end(),
      {{.name = "one_token", .sizes = {{"B", 1}, {"S", 1}, {"T", 1}}, .is_common = true},
       {.name = "no_token", .sizes = {{"S", 0}, {"T", 0}}},
       {.name = "one_head_each", .sizes = {{"Nq", 1}, {"Nk", 1}}},
       {.name = "more_key_heads", .sizes = {{"Nq", 3}, {"Nk", 7}}},
       {.name = "many_heads", .sizes = {{"Nq", 130}, {"Nk", 33}, {"D", 64}, {"R", 64}}},
       {.name = "many_tokens",
        .sizes = {{"B", 1}, {"S", 66000}, {"T", 66000}, {"Nq", 1}, {"Nk", 1}, {"D", 2}, {"R", 2}},
        .attributes = {{"rotary_mode", "half"}}}});
  hints.invalid = {{.name = "odd_width", .sizes = {{"D", 63}, {"R", 63}}},
                   {.name = "wider_table", .sizes = {{"D", 64}, {"R", 128}}},
                   {.name = "unknown_mode", .attributes = {{"rotary_mode", "third"}}},
                   {.name = "layout=5", .attributes = {{"layout_id", 5}}}};
  return hints;
}

int64_t turned_bytes(const Call& call) {
  const Tensor& query = *call.tensor("query");
  const int64_t heads =
      (query.layout.elements() + call.tensor("key")->layout.elements()) / query.layout.shape.back();
  return 2 * heads * call.tensor("cos")->layout.shape.back() * element_bytes(query.dtype);
}

template <bool HasModes>
std::string complete(ParamPoint& point) {
  if (!HasModes && point.get<std::string>("rotary_mode").value_or("half") != "half")
    throw illegal_params(
        "rotary_mode must be half, which is all that this C function has; use "
        "apply_rotary_pos_emb_v2");
  point.values.emplace("r", point.require<int64_t>("d"));
  return "";
}

template <bool HasModes>
OpSpec spec_of(const std::string& name, const std::string& function) {
  static const ParamSetForm param_set{.renamed = {{"form", "layout"}},
                                      .fixed_by_form = {"layout_id", "layout_name"},
                                      .complete = complete<HasModes>};
  OpSpec spec{
      .name = name,
      .parameters =
          {{.name = "query",
            .role = Role::in_place,
            .axes = {"B", "S", "Nq", "D"},
            .dtypes = {bfloat16, float16, float32},
            .any_magnitude = true},
           {.name = "key",
            .role = Role::in_place,
            .axes = {"B", "S", "Nk", "D"},
            .dtype_like = "query",
            .any_magnitude = true},
           {.name = "cos", .axes = {"B", "S", "1", "R"}, .dtype_like = "query", .range = {-1, 1}},
           {.name = "sin", .axes = {"B", "S", "1", "R"}, .dtype_like = "query", .range = {-1, 1}},
           {.name = "layout_id", .kind = Kind::int64},
           {.name = "layout_name", .kind = Kind::string},
           {.name = "rotary_mode",
            .kind = Kind::string,
            .tried_values = {"half", "interleave", "quarter"}}},
      .aclnn = c_signature(
          function,
          {{"query", "queryRef"}, {"key", "keyRef"}, {"cos"}, {"sin"}, {"layout_id", "layout"}}),
      .torch = torch_signature(name,
                               {{"query"},
                                {"key"},
                                {"cos"},
                                {"sin"},
                                {.parameter = "layout_name", .label = "layout", .fallback = "BSND"},
                                {.parameter = "rotary_mode", .fallback = "half"}}),
      .axes = {{"B", 0, INT32_MAX, "sequence"},
               {"S", 0, INT32_MAX, "token"},
               {"T", 0, INT32_MAX, "token"},
               {"Nq", 1, INT32_MAX, "head"},
               {"Nk", 1, INT32_MAX, "head"},
               {.name = "D", .low = 2, .high = 1024, .is_width = true},
               {.name = "R", .low = 2, .high = 1024, .is_width = true}},
      .constraints = {{"R must not exceed D",
                       [](const AxisSizes& size) { return size.at("R") <= size.at("D"); }}},
      .name_axes = name_axes,
      .forms = forms(),
      .check = check,
      .extensions = {empty_tensors()},
      .probes = probe_hints(),
      .param_set = &param_set,
      .in_place_bytes = turned_bytes,
      .golden = [] { return load_golden("apply_rotary_pos_emb"); },
  };
  if (HasModes) spec.aclnn.entries.push_back({"rotary_mode", "rotaryMode"});
  return spec;
}

}  // namespace

OpSpec spec() {
  OpSpec spec = spec_of<false>("apply_rotary_pos_emb", "aclnnApplyRotaryPosEmb");
  spec.torch.stands_in_for = in_torch_npu("npu_apply_rotary_pos_emb");
  return spec;
}

OpSpec v2_spec() { return spec_of<true>("apply_rotary_pos_emb_v2", "aclnnApplyRotaryPosEmbV2"); }

}  // namespace opgate::apply_rotary_pos_emb
