#include "assets/rms_norm/spec.h"

#include "core/param_set.h"
#include "core/spec_tools.h"
#include "golden/loader.h"

namespace opgate::rms_norm {
namespace {

using enum DType;

// The names of one of the four operators' tensors.
struct Names {
  std::vector<std::string> inputs, outputs;  // those with the shape of the first input
};

AxisNames axes_for(const Names& names, std::size_t row_axes, std::size_t normalised_axes) {
  const auto rows = numbered_axes("M", row_axes);
  const auto columns = numbered_axes("D", normalised_axes);
  AxisNames axes{{"gamma", columns},
                 {"rstd", joined(rows, std::vector<std::string>(normalised_axes, "1"))}};
  for (const std::string& name : joined(names.inputs, names.outputs))
    axes[name] = joined(rows, columns);
  return axes;
}

AxisNames name_axes(const Names& names, const Call& call) {
  const std::size_t rank = require_rank(*call.tensor(names.inputs.front()), 1);
  if (call.tensor("rstd") != nullptr || call.argument("rstd").returned) {
    const std::size_t normalised = require_rank(*call.tensor("gamma"), 1, rank);
    return axes_for(names, rank - normalised, normalised);
  }
  AxisNames axes = axes_for(names, rank - 1, 1);
  axes["gamma"] = {"1", "D"};
  return axes;
}

void check(const Call& call, const AxisSizes& /*sizes*/) {
  if (const double epsilon = call.number("epsilon"); !(epsilon >= 0))
    throw bad_attribute("epsilon is {}; it must be 0 or more", epsilon);
  const Tensor* rstd = call.tensor("rstd");
  if (rstd == nullptr && call.tensor("gamma")->dtype == float32)
    throw bad_tensor("rstdOut is None; with float32 it is required");
  if (rstd != nullptr && call.has_argument("x_out") && call.tensor("x_out") == nullptr)
    throw bad_tensor("xOut is None; with rstdOut it is required");
}

std::vector<Variant> forms(const Names& names) {
  std::vector<Variant> all;
  for (const auto& [name, rows, columns] : {std::tuple{"rows", 1, 1},
                                            {"heads", 2, 1},
                                            {"vector", 0, 1},
                                            {"planes", 1, 2},
                                            {"rank_8", 5, 3}}) {
    AxisSizes sizes = numbered_sizes("M", {2, 1, 2, 3, 5});
    sizes.insert({{"D2", 3}, {"D3", 2}});
    all.push_back({.name = name,
                   .sizes = sizes,
                   .present = {"rstd", "x_out"},
                   .axes = axes_for(names, rows, columns)});
  }
  return all;
}

ProbeHints probe_hints(const Names& names) {
  const Variant rows = forms(names).front();
  const std::string& first = names.inputs.front();
  ProbeHints hints{.bases = {{.sizes = numbered_sizes("M", {3, 5})}}};
  const auto add_data = [&](const std::string& name, double low, double high,
                            Variant variant = {}) {
    variant.name = name;
    for (const std::string& input : names.inputs) variant.ranges[input] = {low, high};
    hints.legal.push_back(variant);
  };
  // Around the usual epsilon, a misplaced one shows.
  for (const double size : {0.0, 1e-4, 2e-3, 3e-2})
    add_data(fmt::format("size={}", size), -size, size);
  add_data("constant", 1.3, 1.3);
  add_data("squares_beyond_float16", -2e4, 2e4, {.dtypes = {{first, float16}}});
  add_data("vast", -1e15, 1e15, {.dtypes = {{first, bfloat16}}});
  add_data("tiny", -1e-15, 1e-15,
           {.attributes = {{"epsilon", 1e-30}}, .dtypes = {{first, bfloat16}}});
  for (const auto& [count, width] : {std::pair{0, 64},
                                     {1, 64},
                                     {3, 1024},
                                     {2, 2048},
                                     {2, 4097},
                                     {1, 16384},
                                     {1, 70001},
                                     {66000, 2}})
    hints.legal.push_back(changed(rows, {.name = fmt::format("shape={}x{}", count, width),
                                         .sizes = {{"M", count}, {"D", width}}}));
  hints.invalid = {{.name = "negative_epsilon",
                    .attributes = {{"epsilon", -1e-6}},
                    .refused_under = names.inputs.size() == 1 ? "checked_attributes" : ""}};
  return hints;
}

// A param set may give whole shapes in place of axes.
ParamSetForm param_set_for(const Names& names) {
  const std::string key = names.inputs.front() + "_shape";
  return {.own_keys = {{key, ParamType::shape}, {"gamma_shape", ParamType::shape}},
          .complete = [=](ParamPoint& point) {
            auto shape = point.get<Dims>(key);
            if (!shape) return std::string();
            for (const std::string& name : joined(names.inputs, names.outputs))
              point.values[name + "_shape"] = *shape;
            const auto last = shape->end() - (shape->empty() ? 0 : 1);
            point.values.emplace("gamma_shape", Dims(last, shape->end()));
            std::fill_n(shape->rbegin(),
                        std::min(shape->size(), point.require<Dims>("gamma_shape").size()), 1);
            point.values["rstd_shape"] = *shape;
            return std::string();
          }};
}

// All but the signatures. `role` is that of the inputs.
OpSpec common_spec(const std::string& name, const Names& names, Role role,
                   const ParamSetForm& param_set) {
  const std::string& first = names.inputs.front();
  const bool has_sum = names.inputs.size() > 1;
  OpSpec spec{
      .name = name,
      .axes = joined(numbered_limits({"M", 0, INT32_MAX}),
                     numbered_limits({.name = "D", .low = 1, .high = INT32_MAX, .is_width = true})),
      .name_axes = [=](const Call& call) { return name_axes(names, call); },
      .forms = forms(names),
      .check = check,
      .probes = probe_hints(names),
      .param_set = &param_set,
      .golden = [] { return load_golden("rms_norm"); }};
  spec.parameters = {
      {.name = first, .role = role, .axes = {"M", "D"}, .dtypes = {bfloat16, float16, float32}}};
  if (has_sum)
    spec.parameters.push_back(
        {.name = names.inputs.back(), .role = role, .axes = {"M", "D"}, .dtype_like = first});
  spec.parameters.insert(
      spec.parameters.end(),
      {{.name = "gamma",
        .axes = {"D"},
        .dtypes = has_sum ? std::vector<DType>() : std::vector{float32},
        .dtype_like = first},
       {.name = "epsilon", .kind = Kind::float64, .tried_values = {1e-06, 1e-05, 0.25, 0.0}}});
  const bool may_omit = has_sum && role == Role::input;
  for (const std::string& output : names.outputs) {
    spec.parameters.push_back({.name = output,
                               .role = Role::output,
                               .optional = output == "x_out",
                               .axes = {"M", "D"},
                               .dtype_like = first});
  }
  // Returned tensors are made in this order.
  spec.parameters.insert(spec.parameters.end() - (may_omit ? 1 : 0), {.name = "rstd",
                                                                      .role = Role::output,
                                                                      .optional = may_omit,
                                                                      .axes = {"M", "1"},
                                                                      .dtypes = {float32}});
  return spec;
}

Signature::Entry torch_epsilon() { return {.parameter = "epsilon", .fallback = 1e-06}; }

OpSpec plain_spec(const std::string& name, const std::string& function) {
  const Names names{{"x"}, {"y"}};
  static const ParamSetForm param_set = param_set_for(names);
  OpSpec spec = common_spec(name, names, Role::input, param_set);
  spec.aclnn =
      c_signature(function, {{"x"}, {"gamma"}, {"epsilon"}, {"y", "yOut"}, {"rstd", "rstdOut"}});
  spec.torch = torch_signature(name, {{"x", "self"}, {"gamma"}, torch_epsilon(), {"y"}, {"rstd"}},
                               in_torch_npu("npu_" + name));
  spec.extensions = {checked_attributes()};
  return spec;
}

}  // namespace

OpSpec spec() { return plain_spec("rms_norm", "aclnnRmsNorm"); }

OpSpec gemma_spec() {
  OpSpec spec = plain_spec("gemma_rms_norm", "aclnnGemmaRmsNorm");
  spec.golden = [] { return load_golden("gemma_rms_norm"); };
  return spec;
}

OpSpec add_spec() {
  const Names names{{"x1", "x2"}, {"y", "x_out"}};
  static const ParamSetForm param_set = param_set_for(names);
  OpSpec spec = common_spec("add_rms_norm", names, Role::input, param_set);
  spec.aclnn = c_signature("aclnnAddRmsNorm", {{"x1"},
                                               {"x2"},
                                               {"gamma"},
                                               {"epsilon"},
                                               {"y", "yOut"},
                                               {"rstd", "rstdOut"},
                                               {"x_out", "xOut"}});
  spec.torch = torch_signature(
      spec.name, {{"x1"}, {"x2"}, {"gamma"}, torch_epsilon(), {"y"}, {"rstd"}, {"x_out", "x"}},
      in_torch_npu("npu_add_rms_norm"));
  Variant bare{
      .name = "no_rstd", .present = {"x_out"}, .axes = axes_for(names, 1, 1), .absent = {"rstd"}};
  bare.axes->at("gamma") = {"1", "D"};
  spec.forms.push_back(bare);
  spec.forms.push_back(changed(bare, {.name = "only_y", .absent = {"x_out"}}));
  spec.forms.back().present.clear();
  return spec;
}

OpSpec inplace_add_spec() {
  const Names names{{"x1", "x2"}, {}};
  static const ParamSetForm param_set = param_set_for(names);
  OpSpec spec = common_spec("inplace_add_rms_norm", names, Role::in_place, param_set);
  spec.aclnn =
      c_signature("aclnnInplaceAddRmsNorm",
                  {{"x1", "x1Ref"}, {"x2", "x2Ref"}, {"gamma"}, {"epsilon"}, {"rstd", "rstdOut"}});
  spec.torch = torch_signature(spec.name, {{"x1"}, {"x2"}, {"gamma"}, torch_epsilon(), {"rstd"}},
                               in_torch_npu("npu_add_rms_norm_v2"));
  spec.extensions = {any_strides(), empty_tensors()};
  return spec;
}

}  // namespace opgate::rms_norm
