#include "engine/learning/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace opgate::learning {

int64_t FreeAxis::legal(int64_t size) const {
  return std::min((std::max(size, low) + step - 1) / step, high / step) * step;
}

Dims TensorModel::shape_at(const AxisSizes& sizes) const {
  Dims found;
  for (const std::string& axis : axes) found.push_back(AxisExpression(axis).at(sizes));
  return found;
}

bool TensorModel::has_axis(const std::string& axis) const {
  return std::ranges::any_of(axes, [&](const std::string& each) {
    return std::ranges::count(AxisExpression(each).names(), axis) > 0;
  });
}

bool TensorModel::may_be_scaled() const {
  return content == Content::noise && rows == Rows::any && role != Role::output && twin < 0 &&
         !triangle && !has_declared_range && is_float(dtype) && element_bytes(dtype) > 1;
}

bool TensorModel::is_free_float8() const {
  // With few levels it may hold the values of a narrower format.
  const bool is_free = content == Content::noise || sorted.front() > 0 || sorted.back() > 8;
  return is_free && rows == Rows::any && role != Role::output && !has_declared_range &&
         is_minifloat(dtype) && !is_packed(dtype);
}

Dims TensorModel::lengths_in(const std::vector<double>& data) const {
  Dims lengths(data.begin(), data.end());
  if (content < Content::offsets || lengths.empty()) return lengths;
  std::adjacent_difference(lengths.begin(), lengths.end(), lengths.begin());
  if (content != Content::ends) lengths.erase(lengths.begin());
  return lengths;
}

AxisSizes Model::sizes(int64_t FreeAxis::* which) const {
  AxisSizes found;
  for (const FreeAxis& each : axes) found[each.name] = each.*which;
  return found;
}

int64_t Model::elements_at(const AxisSizes& sizes) const {
  constexpr int64_t kFarTooMany = int64_t{1} << 50;
  int64_t total = 0;
  for (const TensorModel& tensor : tensors) {
    if (tensor.content != Content::given)
      total += std::min(element_count(tensor.shape_at(sizes)), kFarTooMany);
  }
  return total;
}

bool Model::has_size(int64_t size) const {
  return std::ranges::any_of(tensors, [&](const TensorModel& tensor) {
    return std::ranges::count(tensor.shape, size) > 0;
  });
}

const FreeAxis& Model::axis(const std::string& name) const {
  return axes.at(std::ranges::find(axes, name, &FreeAxis::name) - axes.begin());
}

std::vector<std::pair<std::string, std::string>> Model::parted_axes(const AxisSizes& sizes) const {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (auto first = axes.begin(); first != axes.end(); ++first) {
    for (auto second = first + 1; second != axes.end(); ++second) {
      if (first->example == second->example && first->example > 1 && !first->is_ratio &&
          !second->is_ratio && !(first->is_promised && second->is_promised) &&
          sizes.at(first->name) != sizes.at(second->name))
        pairs.emplace_back(first->name, second->name);
    }
  }
  return pairs;
}

std::string Model::code_for(const std::string& axis) const {
  const auto size_that_is = [&](const std::string& text) -> std::string {
    for (const TensorModel& tensor : tensors) {
      if (const auto place = std::ranges::find(tensor.axes, text); place != tensor.axes.end())
        return fmt::format("{}.shape[{}]", tensor.name, place - tensor.axes.begin());
    }
    return "";
  };
  if (std::string plain = size_that_is(axis); !plain.empty()) return plain;
  for (const FreeAxis& other : axes) {
    const std::string product = size_that_is(axis + "*" + other.name);
    const std::string factor = size_that_is(other.name);
    if (!product.empty() && !factor.empty()) return fmt::format("{} // {}", product, factor);
  }
  return "";
}

}  // namespace opgate::learning
