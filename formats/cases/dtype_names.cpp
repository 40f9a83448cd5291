#include "formats/cases/dtype_names.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "core/text.h"

namespace opgate {
namespace {

std::string bare_name(std::string_view name) {
  std::string bare = lower_case(name);
  for (const std::string_view prefix : {"torch.", "np.", "numpy.", "acl_", "dt_"}) {
    if (bare.starts_with(prefix)) bare.erase(0, prefix.size());
  }
  return bare;
}

}  // namespace

std::optional<DType> dtype_named(std::string_view name) {
  if (const auto dtype = find_dtype(name)) return dtype;
  const std::string bare = bare_name(name);
  if (bare == "half") return DType::float16;
  if (bare == "long") return DType::int64;
  // NumPy's float is not PyTorch's.
  if (bare == "float" && lower_case(name).starts_with('n')) return {};
  return find_dtype(bare);
}

std::string why_no_dtype(std::string_view name) {
  const std::string bare = bare_name(name);
  const auto is_any = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, bare) > 0;
  };
  if (is_any({"int", "float"})) return "its width is not the same in PyTorch and NumPy, so name it";
  if (is_any({"uint1", "u1", "s1", "int1"}) || bare.starts_with("hif") ||
      bare.find("e1m2") != std::string::npos)
    return "1-bit, e1m2 and hifloat dtypes are not supported";
  std::vector<std::string_view> names;
  for (const DTypeInfo& type : all_dtypes()) names.push_back(type.name);
  return fmt::format("a dtype must be one of {}{}", fmt::join(names, ", "),
                     did_you_mean(bare, names));
}

std::optional<ComputeType> find_compute_type(std::string_view name) {
  const auto dtype = dtype_named(name);
  if (dtype == DType::float32) return {{.name = "float32"}};
  if (lower_case(name) == "tf32") return {{.roundoff = 0x1p-11, .name = "tf32"}};
  if (dtype == DType::float16)
    return {{.roundoff = 0x1p-11, .smallest_normal = 0x1p-14, .largest = 65504, .name = "float16"}};
  if (dtype == DType::bfloat16) return {{.roundoff = 0x1p-8, .name = "bfloat16"}};
  return {};
}

std::optional<std::string> find_accumulator(std::string_view name) {
  const auto dtype = dtype_named(name);
  std::string word = dtype ? std::string(info(*dtype).name) : lower_case(name);
  if (word.empty() || std::ranges::count(kAccumulatorNames, word) > 0) return word;
  return {};
}

}  // namespace opgate
