#include "core/spec_tools.h"

#include <fmt/ranges.h>
#include <numeric>

namespace opgate {

std::vector<std::string> numbered_axes(const std::string& stem, std::size_t count) {
  std::vector<std::string> axes;
  for (; count > 0; --count) axes.push_back(count > 1 ? stem + std::to_string(count) : stem);
  return axes;
}

std::vector<Axis> numbered_limits(const Axis& last) {
  std::vector<Axis> limits;
  for (const std::string& name : numbered_axes(last.name, kMostRank))
    limits.push_back({name, last.low, last.high});
  limits.back() = last;
  return limits;
}

AxisSizes numbered_sizes(const std::string& stem, const Dims& last) {
  AxisSizes sizes;
  std::size_t left = kMostRank;
  for (const std::string& axis : numbered_axes(stem, kMostRank)) {
    sizes[axis] = left <= last.size() ? last[last.size() - left] : 1;
    --left;
  }
  return sizes;
}

Signature c_signature(const std::string& function, std::vector<Signature::Entry> entries) {
  return {function, function, std::move(entries)};
}

Signature torch_signature(const std::string& name, std::vector<Signature::Entry> entries,
                          std::vector<Signature::StandIn> stands_in_for) {
  return {"torch.ops.opgate." + name, "opgate::" + name, std::move(entries),
          std::move(stands_in_for)};
}

std::vector<Signature::StandIn> in_torch_npu(const std::string& name) {
  return {{"torch_npu." + name, "torch_npu"}, {"torch.ops.npu." + name, "torch_npu"}};
}

std::size_t require_rank(const Tensor& tensor, std::size_t low, std::size_t high) {
  const Dims& shape = tensor.layout.shape;
  if (shape.size() >= low && shape.size() <= high) return shape.size();
  throw bad_tensor("{} has shape {}; its rank must be from {} to {}", tensor.label,
                   tuple_text(shape), low, high);
}

std::string require_choice(const Call& call, const char* name,
                           const std::vector<std::string>& choices) {
  std::string choice = call.text(name, choices.front());
  if (std::ranges::count(choices, choice) > 0) return choice;
  throw bad_attribute("{} is '{}'; it must be one of '{}'", call.argument(name).label,
                      choice.substr(0, 40), fmt::join(choices, "', '"));
}

Tensor* unfilled(Call& call, const char* name) {
  Tensor* tensor = call.tensor(name);
  return tensor != nullptr && tensor->data == nullptr ? tensor : nullptr;
}

void set_integers(Tensor& tensor, const Dims& values) {
  tensor.data = make_listed_source(tensor.dtype, std::vector<double>(values.begin(), values.end()));
}

Dims even_lengths(int64_t tokens, int64_t sequences) {
  Dims lengths(sequences, tokens / sequences);
  for (int64_t b = 0; b < tokens % sequences; ++b) ++lengths[b];
  return lengths;
}

void scramble_lengths(Dims& lengths, int64_t longest, Random& random) {
  const int64_t sequences = std::ssize(lengths);
  const int64_t shortest = std::min<int64_t>(1, lengths.back());
  for (int64_t b = 0; b < sequences && sequences > 1; ++b) {
    int64_t& other = lengths[(b + random.between(1, sequences - 1)) % sequences];
    const int64_t sum = lengths[b] + other;
    lengths[b] =
        random.between(std::max(shortest, sum - longest), std::min(longest, sum - shortest));
    other = sum - lengths[b];
  }
}

Dims pick_slots(int64_t count, int64_t limit, IndexFill fill, Random& random) {
  if (fill == IndexFill::scrambled) return random.distinct(count, limit);
  Dims slots(count);
  std::iota(slots.begin(), slots.end(), 0);
  return slots;
}

bool is_contiguous(const Tensor& tensor) {
  return tensor.layout.run_length() >= tensor.layout.elements();
}

Extension any_strides() {
  return {"strides", "a tensor that is not contiguous",
          [](const Call& call) { return !std::ranges::all_of(call.tensors, is_contiguous); }};
}

Extension empty_tensors() {
  return {"empty", "an empty tensor", [](const Call& call) {
            return std::ranges::any_of(
                call.tensors, [](const Tensor& each) { return each.layout.elements() == 0; });
          }};
}

Extension checked_indices() {
  return {.name = "checked_indices", .description = "a refusal of bad index values"};
}

Extension checked_attributes() {
  return {.name = "checked_attributes", .description = "a refusal of a bad attribute"};
}

Variant changed(Variant form, const Variant& change) {
  const auto overlay = [](auto& entries, const auto& changes) {
    for (const auto& [key, value] : changes) entries.insert_or_assign(key, value);
  };
  form.name = change.name;
  if (change.axes) form.axes = change.axes;
  form.refused_under = change.refused_under;
  form.is_common = change.is_common;
  overlay(form.sizes, change.sizes);
  overlay(form.attributes, change.attributes);
  overlay(form.ranges, change.ranges);
  overlay(form.dtypes, change.dtypes);
  form.present = joined(form.present, change.present);
  form.absent = joined(form.absent, change.absent);
  return form;
}

}  // namespace opgate
