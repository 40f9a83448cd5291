#include "assets/add/spec.h"

#include <algorithm>
#include <ranges>

#include "core/param_set.h"
#include "core/spec_tools.h"
#include "golden/loader.h"

namespace opgate::add {
namespace {

using enum DType;

std::vector<DType> all_types() {
  return {bfloat16, float16, float32, float64, int8,      uint8,
          int16,    int32,   int64,   boolean, complex64, complex128};
}

// Booleans, integers, real floats and complex ones. A cast must not go down.
int kind_of(DType dtype) {
  if (is_complex(dtype)) return 3;
  if (is_float(dtype)) return 2;
  return dtype != boolean ? 1 : 0;
}

DType sum_dtype(const Call& call) {
  return promoted(call.tensor("self")->dtype, call.tensor("other")->dtype);
}

// An input's axis is "1" where it is stretched. In place, self cannot be.
AxisNames axes_for(const Dims& self, const Dims& other, bool in_place) {
  const auto all = numbered_axes("A", in_place ? self.size() : std::max(self.size(), other.size()));
  const auto of = [&](const Dims& own, const Dims& partner) {
    std::vector<std::string> axes(all.end() - std::ssize(own), all.end());
    for (std::size_t back = 1; back <= std::min(own.size(), partner.size()); ++back) {
      if (own[own.size() - back] == 1 && partner[partner.size() - back] != 1)
        axes[own.size() - back] = "1";
    }
    return axes;
  };
  return {{"self", in_place ? all : of(self, other)}, {"other", of(other, self)}, {"out", all}};
}

AxisNames name_axes(const Call& call, bool in_place) {
  const std::size_t rank = require_rank(*call.tensor("self"), 0);
  require_rank(*call.tensor("other"), 0, in_place ? rank : kMostRank);
  return axes_for(call.tensor("self")->layout.shape, call.tensor("other")->layout.shape, in_place);
}

void check(const Call& call, const AxisSizes& /*sizes*/) {
  const DType dtype = sum_dtype(call);
  const Tensor* result = call.tensor(call.has_argument("out") ? "out" : "self");
  if (kind_of(dtype) > kind_of(result->dtype))
    throw InvalidCase("TENSOR_DTYPES_INVALID",
                      "{} has dtype {}, to which a sum in {} cannot be cast", result->label,
                      result->dtype, dtype);
  const DType alpha = std::get<Scalar>(call.argument("alpha").value).dtype;
  if (std::ranges::count(all_types(), alpha) == 0 || kind_of(alpha) > std::max(kind_of(dtype), 1))
    throw InvalidCase("SCALAR_DTYPES_INVALID", "alpha has dtype {}, which cannot be cast to {}",
                      alpha, dtype);
}

std::vector<Variant> forms(bool in_place) {
  struct Form {
    const char* name;
    Dims self, other;  // 2 stands for any size
  };
  std::vector<Variant> all;
  for (const auto& [name, self, other] : {Form{"same", {2, 2}, {2, 2}},
                                          {"row", {2, 2}, {2}},
                                          {"column", {2, 2}, {2, 1}},
                                          {"scalar", {2, 2}, {}},
                                          {"vector", {2}, {2}},
                                          {"rank_0", {}, {}},
                                          {"middle", {2, 2, 2}, {2, 1, 2}},
                                          {"rank_8", Dims(8, 2), {2, 1, 2, 1, 2, 1, 2}},
                                          {"outer", {2, 1}, {1, 2}},
                                          {"wider_other", {2}, {2, 2, 2}}}) {
    AxisSizes sizes = numbered_sizes("A", {2, 1, 2, 2, 2, 3, 5, 0});
    sizes.erase("A");
    const AxisNames axes = axes_for(self, other, false);
    if (!in_place || axes.at("self") == axes.at("out"))
      all.push_back({.name = name, .sizes = sizes, .axes = axes});
  }
  return all;
}

ProbeHints probe_hints() {
  AxisSizes small = numbered_sizes("A", {3, 5, 0});
  small.erase("A");
  ProbeHints hints{.bases = {{.sizes = small}}};
  const auto add_types = [&](DType self, DType other, DType out, double size) {
    hints.legal.push_back(
        {.name = fmt::format("{}+{}={}", self, other, out),
         .attributes = {{"alpha", 3}},
         .ranges = {{"self", {-size, size}}, {"other", {-size, size}}},
         .dtypes = {{"self", self}, {"other", other}, {"out", out}, {"alpha", int64}}});
  };
  // Integers wrap around.
  for (const DType dtype : {boolean, int8, uint8, int16, int32, int64})
    add_types(dtype, dtype, dtype, std::min(info(dtype).highest, 4e18));
  for (const auto& [self, other] : {std::pair{float16, bfloat16},
                                    {float32, bfloat16},
                                    {bfloat16, float32},
                                    {float16, int32},
                                    {bfloat16, boolean},
                                    {int8, uint8},
                                    {int64, int8},
                                    {float64, float32},
                                    {complex64, float64},
                                    {complex128, int16}})
    add_types(self, other, promoted(self, other), 100);
  add_types(bfloat16, bfloat16, float32, 2);
  add_types(float32, float32, float16, 2);
  add_types(float32, float32, float64, 2);
  add_types(int8, int8, float32, 100);
  add_types(int32, int32, int8, 1000);
  for (const auto& [count, width] : {std::pair{0, 64}, {1, 70001}, {66000, 2}})
    hints.legal.push_back(changed(forms(true)[1], {.name = fmt::format("shape={}x{}", count, width),
                                                   .sizes = {{"A2", count}, {"A", width}}}));
  hints.invalid = {
      {.name = "float_into_integer",
       .dtypes = {{"self", int32}, {"other", float32}, {"out", int32}}},
      {.name = "float_alpha_for_integers",
       .attributes = {{"alpha", 0.5}},
       .dtypes = {{"self", int32}, {"other", int32}, {"out", int32}, {"alpha", float32}}}};
  return hints;
}

// A param set may give whole shapes in place of axes.
std::string complete(ParamPoint& point) {
  const DType self = point.get<DType>("self_dtype").value_or(bfloat16);
  const DType dtype = promoted(self, point.get<DType>("other_dtype").value_or(self));
  const DType narrow_alpha = is_float(dtype) ? float32 : int64;
  point.values.insert(
      {{"out_dtype", dtype}, {"alpha_dtype", dtype == float64 ? float64 : narrow_alpha}});
  const auto shape = point.get<Dims>("self_shape");
  if (!shape) return "";
  point.values.emplace("other_shape", *shape);
  Dims out = *shape;
  Dims shorter = point.require<Dims>("other_shape");
  if (shorter.size() > out.size()) std::swap(shorter, out);
  std::ranges::transform(std::views::reverse(shorter), std::views::reverse(out), out.rbegin(),
                         [](int64_t a, int64_t b) { return a == 1 ? b : a; });
  point.values["out_shape"] = out;
  return "";
}

OpSpec common_spec(const char* name, bool in_place) {
  static const ParamSetForm param_set{
      .own_keys = {{"self_shape", ParamType::shape}, {"other_shape", ParamType::shape}},
      .complete = complete};
  return {
      .name = name,
      .parameters = {{.name = "self",
                      .role = in_place ? Role::in_place : Role::input,
                      .axes = {"A2", "A"},
                      .dtypes = all_types(),
                      .any_magnitude = true},
                     {.name = "other",
                      .axes = {"A2", "A"},
                      .dtypes = all_types(),
                      .dtype_like = "self",
                      .any_magnitude = true},
                     {.name = "alpha",
                      .kind = Kind::scalar,
                      .dtypes = {float32},
                      .tried_values = {2, 1, -0.3, 0}}},
      .axes = numbered_limits({.name = "A", .low = 0, .high = INT64_MAX, .is_width = true}),
      .name_axes = [=](const Call& call) { return name_axes(call, in_place); },
      .forms = forms(in_place),
      .returned_dtype = sum_dtype,
      .check = check,
      .probes = probe_hints(),
      .param_set = &param_set,
      .golden = [] { return load_golden("add"); },
  };
}

Signature::Entry torch_alpha() { return {.parameter = "alpha", .by_keyword = true, .fallback = 1}; }

}  // namespace

OpSpec spec() {
  OpSpec spec = common_spec("add", false);
  spec.parameters.push_back({.name = "out",
                             .role = Role::output,
                             .axes = {"A2", "A"},
                             .dtypes = all_types(),
                             .dtype_like = "self"});
  spec.aclnn = c_signature("aclnnAdd", {{"self"}, {"other"}, {"alpha"}, {"out"}});
  spec.torch = torch_signature(spec.name, {{"self"}, {"other"}, torch_alpha(), {"out"}});
  return spec;
}

OpSpec inplace_spec() {
  OpSpec spec = common_spec("inplace_add", true);
  spec.aclnn = c_signature("aclnnInplaceAdd", {{"self", "selfRef"}, {"other"}, {"alpha"}});
  spec.torch = torch_signature(spec.name, {{"self"}, {"other"}, torch_alpha()});
  return spec;
}

}  // namespace opgate::add
