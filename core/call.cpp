#include "core/call.h"

#include <algorithm>
#include <stdexcept>
#include <type_traits>
#include <utility>

namespace opgate {

TensorId Call::add(Tensor tensor) {
  tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(tensors.size() - 1);
}

TensorList Call::tensor_ids() const {
  TensorList ids(tensors.size());
  for (std::size_t index = 0; index < ids.size(); ++index)
    ids[index] = static_cast<TensorId>(index);
  return ids;
}

const Argument& Call::argument(std::string_view name) const {
  const auto found = std::ranges::find(arguments, name, &Argument::name);
  if (found == arguments.end())
    throw std::out_of_range(function + " has no argument named " + std::string(name));
  return *found;
}

std::span<Scalar> scalars_of(Argument::Value& value) {
  if (auto* scalar = std::get_if<Scalar>(&value)) return {scalar, 1};
  auto* list = std::get_if<ScalarList>(&value);
  return list != nullptr ? std::span(*list) : std::span<Scalar>();
}

TensorList tensors_in(const Argument& argument) {
  if (const auto* id = std::get_if<TensorId>(&argument.value)) return {*id};
  if (const auto* list = std::get_if<TensorList>(&argument.value)) return *list;
  return {};
}

Dims integers_of(const Tensor& tensor) {
  const std::vector<double> values = tensor.data->read_as_double({0, tensor.layout.elements()});
  return {values.begin(), values.end()};
}

TensorList Call::tensors_of(std::string_view name) const { return tensors_in(argument(name)); }

const Tensor* Call::tensor(std::string_view name) const {
  const auto* id = std::get_if<TensorId>(&argument(name).value);
  return id != nullptr ? &(*this)[*id] : nullptr;
}

Tensor* Call::tensor(std::string_view name) {
  const auto* id = std::get_if<TensorId>(&argument(name).value);
  return id != nullptr ? &(*this)[*id] : nullptr;
}

double Call::number(std::string_view name, double fallback) const {
  return std::visit(
      Overloaded{[&](std::monostate) { return fallback; },
                 [](const Scalar& scalar) { return scalar.value; },
                 [&]<class Other>(const Other& other) -> double {
                   if constexpr (std::is_arithmetic_v<Other>) {
                     return static_cast<double>(other);
                   } else {
                     throw std::invalid_argument(std::string(name) + " is not a number");
                   }
                 }},
      argument(name).value);
}

std::string Call::text(std::string_view name, const std::string& fallback) const {
  const auto* value =
      has_argument(name) ? std::get_if<std::string>(&argument(name).value) : nullptr;
  return value != nullptr ? *value : fallback;
}

bool Call::has_argument(std::string_view name) const {
  return std::ranges::count(arguments, name, &Argument::name) > 0;
}

int64_t Call::bytes() const {
  int64_t total = 0;
  for (const Tensor& each : tensors) {
    const int64_t size = element_count({each.layout.storage_elements(), element_bytes(each.dtype)});
    if (__builtin_add_overflow(total, size, &total)) return INT64_MAX;
  }
  return total;
}

}  // namespace opgate
