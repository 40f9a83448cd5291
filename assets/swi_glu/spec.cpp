#include "assets/swi_glu/spec.h"

#include "core/param_set.h"
#include "core/spec_tools.h"
#include "golden/loader.h"

namespace opgate::swi_glu {
namespace {

using enum DType;

// The axes before and after the one that is split.
AxisNames axes_for(std::size_t before, std::size_t after) {
  const auto around = [&](const char* split) {
    return joined(joined(numbered_axes("M", before), {split}), numbered_axes("N", after));
  };
  return {{"x", around("2*H")}, {"out", around("H")}};
}

AxisNames name_axes(const Call& call) {
  const auto rank = static_cast<int64_t>(require_rank(*call.tensor("x"), 1));
  const int64_t dim = std::get<int64_t>(call.argument("dim").value);
  if (dim < -rank || dim >= rank)
    throw bad_attribute("dim is {}; it must be from {} to {}", dim, -rank, rank - 1);
  const int64_t before = (dim + rank) % rank;
  return axes_for(before, rank - before - 1);
}

std::vector<Variant> forms() {
  std::vector<Variant> all;
  for (const auto& [name, before, after, dim] : {std::tuple{"rows", 1, 0, -1},
                                                 {"heads", 2, 0, 2},
                                                 {"vector", 0, 0, 0},
                                                 {"first_axis", 0, 1, -2},
                                                 {"middle_axis", 1, 1, 1},
                                                 {"rank_8", 5, 2, -3}}) {
    AxisSizes sizes = numbered_sizes("M", {2, 1, 2, 3, 5});
    sizes.merge(numbered_sizes("N", {2, 19}));
    all.push_back({.name = name,
                   .sizes = sizes,
                   .attributes = {{"dim", dim}},
                   .axes = axes_for(before, after)});
  }
  return all;
}

ProbeHints probe_hints() {
  ProbeHints hints{
      .bases = {{.sizes = numbered_sizes("M", {3, 5})}},
      .ranges = {{"x", {-4, 4}}},
      .legal = {{.name = "small", .ranges = {{"x", {-0.01, 0.01}}}},
                {.name = "saturated", .ranges = {{"x", {-20, 20}}}},
                {.name = "exponential_overflows", .ranges = {{"x", {-200, 200}}}},
                {.name = "vast", .ranges = {{"x", {-1e15, 1e15}}}, .dtypes = {{"x", bfloat16}}}},
      .invalid = {{.name = "dim=8", .attributes = {{"dim", 8}}},
                  {.name = "dim=-9", .attributes = {{"dim", -9}}}}};
  for (const auto& [count, width] : {std::pair{0, 64}, {1, 64}, {2, 4097}, {1, 70001}, {66000, 2}})
    hints.legal.push_back(changed(
        forms().front(),
        {.name = fmt::format("shape={}x{}", count, width), .sizes = {{"M", count}, {"H", width}}}));
  return hints;
}

// A param set may give the whole shape in place of axes.
std::string complete(ParamPoint& point) {
  auto shape = point.get<Dims>("x_shape");
  if (!shape) return "";
  const int64_t rank = std::ssize(*shape);
  if (const int64_t dim = point.get<int64_t>("dim").value_or(-1); dim >= -rank && dim < rank)
    (*shape)[(dim + rank) % rank] /= 2;
  point.values["out_shape"] = *shape;
  return "";
}

}  // namespace

OpSpec spec() {
  static const ParamSetForm param_set{.own_keys = {{"x_shape", ParamType::shape}},
                                      .complete = complete};
  return {
      .name = "swi_glu",
      .parameters = {{.name = "x", .axes = {"M", "2*H"}, .dtypes = {bfloat16, float16, float32}},
                     {.name = "dim", .kind = Kind::int64},
                     {.name = "out", .role = Role::output, .axes = {"M", "H"}, .dtype_like = "x"}},
      .aclnn = c_signature("aclnnSwiGlu", {{"x"}, {"dim"}, {"out"}}),
      .torch =
          torch_signature("swi_glu", {{"x", "self"}, {.parameter = "dim", .fallback = -1}, {"out"}},
                          in_torch_npu("npu_swiglu")),
      .axes =
          joined(joined(numbered_limits({"M", 0, INT32_MAX}), numbered_limits({"N", 0, INT32_MAX})),
                 {{.name = "H", .low = 0, .high = INT32_MAX, .is_width = true}}),
      .name_axes = name_axes,
      .forms = forms(),
      .extensions = {any_strides()},
      .probes = probe_hints(),
      .param_set = &param_set,
      .golden = [] { return load_golden("swi_glu"); },
  };
}

}  // namespace opgate::swi_glu
