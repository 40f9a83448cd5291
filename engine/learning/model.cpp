#include "engine/learning/model.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace opgate::learning {

Dims TensorModel::shape_at(const Dims& axes) const {
  Dims shape;
  for (const Size& size : sizes) shape.push_back(size.at(axes));
  return shape;
}

int64_t TensorModel::bound_at(const Dims& axes) const {
  int64_t product = 1;
  for (const Size& size : bound) product *= size.at(axes);
  return product;
}

bool TensorModel::may_be_scaled() const {
  if (content != Content::noise || rows != Rows::any || sample.role == Role::output || twin >= 0)
    return false;
  // Sines and probabilities come near 1, and never pass it.
  const double largest = std::max(-sorted.front(), sorted.back());
  return element_bytes(sample.dtype) > 1 && is_float(sample.dtype) &&
         (largest > 1 || largest < 0.5);
}

Dims Model::example_sizes() const {
  Dims sizes;
  for (const FreeAxis& axis : axes) sizes.push_back(axis.example);
  return sizes;
}

int64_t Model::elements_at(const Dims& sizes) const {
  int64_t total = 0;
  for (const TensorModel& tensor : tensors) total += element_count(tensor.shape_at(sizes));
  return total;
}

std::string text_of(const Size& size) {
  if (size.axis < 0) return std::to_string(size.addend);
  constexpr int kLetters = 26;
  std::string text(1 + size.axis / kLetters, static_cast<char>('A' + size.axis % kLetters));
  if (size.factor != 1) text = fmt::format("{}*{}", size.factor, text);
  return size.addend == 0 ? text : fmt::format("{}+{}", text, size.addend);
}

std::string describe(const Model& model) {
  const auto texts_of = [](const std::vector<Size>& sizes) {
    std::vector<std::string> texts(sizes.size());
    std::ranges::transform(sizes, texts.begin(), text_of);
    return texts;
  };
  constexpr std::array kRoles{
      "", "", "indices below", "lengths up to", "offsets up to", "counts that sum to", ""};
  std::vector<std::string> parts;
  for (const TensorModel& tensor : model.tensors) {
    parts.push_back(
        fmt::format("{} ({})", tensor.sample.name, fmt::join(texts_of(tensor.sizes), ", ")));
    if (!tensor.bound.empty())
      parts.back() += fmt::format(" of {} {}", kRoles.at(static_cast<std::size_t>(tensor.content)),
                                  fmt::join(texts_of(tensor.bound), "*"));
    if (tensor.content == Content::unknown) parts.back() += " as given";
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace opgate::learning
