// The tensors and options of golden/ops/matmul.cpp.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "engine/contracts/contract.h"

namespace opgate::contracts {
namespace {

struct Format {
  std::string_view name;
  std::vector<DType> dtypes;
  Literal block;
  ValueRange range;
};

const Format* format_of(const Options& options, const std::string& side) {
  using enum DType;
  static const std::vector<Format> formats{{"int8", {int8}, "row", {-127, 127}},
                                           {"fp8", {float8_e4m3fn}, "tensor", {-64, 64}},
                                           {"fp8_e5m2", {float8_e5m2}, "tensor", {-64, 64}},
                                           {"fp8_fnuz", {float8_e4m3fnuz}, "tensor", {-64, 64}},
                                           {"mxfp8", {float8_e4m3fn}, 32, {-64, 64}},
                                           {"mxfp4", {float4_e2m1fn}, 32, {-6, 6}},
                                           {"nvfp4", {float4_e2m1fn}, 16, {-6, 6}},
                                           {"int4", {int4}, 128, {-8, 7}},
                                           {"uint4", {uint4}, 128, {0, 15}}};
  const std::string name = options.word(
      side + "_format",
      {"", "int8", "fp8", "fp8_e5m2", "fp8_fnuz", "mxfp8", "mxfp4", "nvfp4", "int4", "uint4"});
  const auto found = std::ranges::find(formats, name, &Format::name);
  return found != formats.end() ? &*found : nullptr;
}

// One of the two factors.
class Side {
 public:
  // `lead` are its axes before the matrix, and `outer` is the one that is not summed.
  Side(const Options& options, std::string name, std::string lead, std::string outer)
      : name_(std::move(name)),
        format_(format_of(options, name_)),
        lead_(std::move(lead)),
        outer_(std::move(outer)) {
    const std::string key = name_ + "_block";
    if (format_ == nullptr && !options[key].is_none())
      options.refuse(key, fmt::format("None without {}_format", name_));
    if (format_ != nullptr) read_block(options, key);
  }

  // The terms of a sum that share a scale; 0 for all.
  int64_t terms = 0;

  void add_codes(Form& form) const {
    TensorDeclaration codes = shaped(matrix(outer_, "K"));
    using enum DType;
    codes.dtypes = {bfloat16, float16, float32, float64};
    if (format_ != nullptr)
      codes = {.axes = codes.axes, .dtypes = format_->dtypes, .range = format_->range};
    form.inputs.emplace_back(name_, codes);
    form.values[name_ + "_lines"] = lines_;
    form.values[name_ + "_terms"] = terms;
  }

  void add_scale(Form& form) const {
    if (format_ == nullptr) return;
    const double size = is("nvfp4") ? 8 : 1 / format_->range.high;
    form.inputs.emplace_back(name_ + "_scale", shaped(scale_axes_, {{size / 8, size}}));
  }

  void add_zeros(Form& form, const std::string& zeros) const {
    const bool are_codes = zeros.starts_with("subtracted");
    form.inputs.emplace_back(name_ + "_zero",
                             shaped(scale_axes_, are_codes ? format_->range : ValueRange{-1, 1}));
  }

  void add_global(Form& form) const {
    if (is("nvfp4")) form.inputs.emplace_back(name_ + "_global", shaped("", {{0.01, 0.05}}));
  }

  bool is(std::string_view format) const { return format_ != nullptr && format_->name == format; }

 private:
  std::string matrix(const std::string& outer, const std::string& inner) const {
    return name_ == "a" ? fmt::format("{}{} {}", lead_, outer, inner)
                        : fmt::format("{}{} {}", lead_, inner, outer);
  }

  void read_block(const Options& options, const std::string& key) {
    const Literal& block = options[key].is_none() ? format_->block : options[key];
    if (block == "tensor") return;
    lines_ = 1;
    scale_axes_ = block == "vector" ? lead_ + outer_ : matrix(outer_, "1");
    if (block == "vector" || block == "row") return;
    const auto sizes = block.items();
    if (sizes.empty() || sizes.size() > 2 || std::ranges::any_of(sizes, [](const Literal& size) {
          return size.integer() < 1 || size.integer() > INT32_MAX;
        }))
      options.refuse(key, "tensor, row, vector, a number of terms, or (lines, terms)");
    terms = sizes.back().integer().value_or(1);
    if (sizes.size() == 2) lines_ = sizes.front().integer().value_or(1);
    const auto blocks = [](const std::string& axis, int64_t size) {
      return size == 1 ? axis : fmt::format("({}+{})/{}", axis, size - 1, size);
    };
    scale_axes_ = matrix(blocks(outer_, lines_), blocks("K", terms));
  }

  std::string name_;
  const Format* format_;
  std::string lead_, outer_, scale_axes_;
  int64_t lines_ = 0;  // the rows of a, or columns of b, that share a scale; 0 for all
};

Form matmul_form(const Options& options) {
  const bool is_batched = options.flag("batched");
  const bool is_grouped = options.flag("grouped");
  if (is_batched && is_grouped) options.refuse("grouped", "False in a batched product");
  const std::string batch = is_batched ? "B " : "";
  const std::array sides{Side(options, "a", batch, "M"),
                         Side(options, "b", is_grouped ? "B " : batch, "N")};
  const auto& [a, b] = sides;
  const std::string zeros =
      options.word("zeros", {"", "subtracted", "subtracted_less_one", "added", "minimum"});
  if (!zeros.empty() && !b.is("int4") && !b.is("uint4") && !b.is("int8"))
    options.refuse("zeros", "None unless b_format is int8, int4 or uint4");
  Form form{
      .axes = {{"M", 1, INT32_MAX}, {"N", 1, INT32_MAX, "", true}, {"K", 1, INT32_MAX, "", true}},
      .values = {{"zeros", zeros},
                 {"activation", options.word("activation", {"", "relu", "silu", "gelu", "gelu_tanh",
                                                            "gelu_quick"})}}};
  form.axes.back().step = std::lcm(std::max<int64_t>(a.terms, 1), std::max<int64_t>(b.terms, 1));
  if (is_batched || is_grouped) form.axes.push_back({"B", 1, INT32_MAX});
  for (const Side& side : sides) side.add_codes(form);
  for (const Side& side : sides) side.add_scale(form);
  if (!zeros.empty()) b.add_zeros(form, zeros);
  for (const Side& side : sides) side.add_global(form);
  if (options.flag("biased")) form.inputs.emplace_back("bias", shaped(is_grouped ? "B N" : "N"));
  if (is_grouped) form.inputs.emplace_back("offs", holding("B", "ends", "M"));
  form.outputs = {{"out", shaped(batch + "M N")}};
  return form;
}

}  // namespace

const Contract& matmul() {
  static const Contract contract{
      "matmul",
      {"batched", "grouped", "a_format", "b_format", "a_block", "b_block", "zeros", "biased",
       "activation"},
      {"a", "b", "a_scale", "b_scale", "b_zero", "a_global", "b_global", "bias", "offs"},
      matmul_form};
  return contract;
}

}  // namespace opgate::contracts
