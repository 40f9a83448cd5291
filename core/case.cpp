#include "core/case.h"

#include <algorithm>
#include <array>

#include "core/text.h"

namespace opgate {
namespace {

constexpr auto kFormats = std::to_array<std::pair<std::string_view, int>>({{"ND", 2},
                                                                           {"NCHW", 0},
                                                                           {"NHWC", 1},
                                                                           {"NC1HWC0", 3},
                                                                           {"FRACTAL_Z", 4},
                                                                           {"HWCN", 16},
                                                                           {"NDHWC", 27},
                                                                           {"FRACTAL_NZ", 29},
                                                                           {"NCDHW", 30},
                                                                           {"NC", 35},
                                                                           {"NCL", 47},
                                                                           {"NCW", 47}});

}  // namespace

std::string title_of(const std::string& name, const Provider& provider) {
  return provider.name.empty() ? name : fmt::format("{} [{}]", name, provider.name);
}

std::vector<std::string> StoredData::paths() const {
  std::vector<std::string> found;
  found.reserve(inputs.size() + scalars.size() + goldens.size() + 1);
  for (const auto& input : inputs) found.push_back(input.second.path);
  for (const StoredFile& scalar : scalars) found.push_back(scalar.path);
  for (const auto& golden : goldens) found.push_back(golden.second.path);
  if (!bounds.empty()) found.push_back(bounds);
  return found;
}

bool Case::is_dense() const {
  return std::ranges::all_of(slots, [](const Slot& slot) {
    return std::ranges::all_of(slot.members, [](const CaseTensor& tensor) {
      const Layout& layout = tensor.layout;
      return layout.offset == 0 && layout.strides == row_major_strides(layout.shape) &&
             layout.storage_shape == layout.shape;
    });
  });
}

const Literal* Case::attribute(std::string_view attribute_name) const {
  const auto found =
      std::ranges::find(attributes, attribute_name, &std::pair<std::string, Literal>::first);
  return found != attributes.end() ? &found->second : nullptr;
}

Literal range_literal(const std::optional<ValueRange>& range) {
  if (!range) return Literal::Tuple(2);
  Literal::Tuple tuple{range->low, range->high};
  tuple.insert(tuple.end(), range->extras.begin(), range->extras.end());
  return tuple;
}

NamedValues tensor_facts(const Case& test) {
  const auto per_tensor = [&](const auto& fact_of) -> Literal {
    Literal::Tuple entries;
    for (const Slot& slot : test.slots) {
      Literal::Tuple members;
      for (const CaseTensor& tensor : slot.members) members.emplace_back(fact_of(tensor));
      if (members.empty()) members.emplace_back();
      entries.push_back(slot.is_list ? Literal(members) : members.front());
    }
    return entries;
  };
  return {
      {"tensor_view_shapes", per_tensor([](auto& each) { return each.layout.shape; })},
      {"tensor_dtypes", per_tensor([](auto& each) { return info(each.dtype).name; })},
      {"tensor_formats", per_tensor([](auto& each) { return each.format; })},
      {"tensor_storage_shapes", per_tensor([](auto& each) { return each.layout.storage_shape; })},
      {"tensor_view_offsets", per_tensor([](auto& each) { return each.layout.offset; })},
      {"tensor_view_strides", per_tensor([](auto& each) { return each.layout.strides; })},
      {"input_data_ranges", per_tensor([](auto& each) { return range_literal(each.range); })},
  };
}

std::optional<int> find_acl_format(std::string_view name) {
  for (const auto& [known, id] : kFormats) {
    if (known == name || lower_case(known) == lower_case(name)) return id;
  }
  return {};
}

std::string_view format_name(int acl_format) {
  return std::ranges::find(kFormats, acl_format, &std::pair<std::string_view, int>::second)->first;
}

}  // namespace opgate
