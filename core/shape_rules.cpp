#include "core/shape_rules.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "core/errors.h"

namespace opgate {
namespace {

constexpr const char* kBadShape = "TENSOR_PARAM_INVALID";

class ShapeRules {
 public:
  ShapeRules(const OpSpec& spec, Call& call) : spec_(spec), call_(call) {}

  Shapes apply() {
    if (spec_.name_axes) shapes_.axes = spec_.name_axes(call_);
    for (const Parameter& parameter : spec_.parameters) {
      if (!parameter.holds_tensors()) continue;
      Argument& argument = *std::ranges::find(call_.arguments, parameter.name, &Argument::name);
      if (argument.returned) infer(parameter, argument);
      const TensorList members = tensors_in(argument);
      check_list_length(parameter, argument, members.size());
      for (std::size_t member = 0; member < members.size(); ++member) {
        check_dtype(parameter, call_[members[member]], member);
        check_shape(parameter, call_[members[member]], member);
        name_axes(parameter, call_[members[member]]);
      }
    }
    check_sizes();
    if (spec_.check) spec_.check(call_, shapes_.sizes);
    return std::move(shapes_);
  }

 private:
  // The tensor of parameter `name` that goes with a member of another parameter.
  const Tensor& counterpart(const std::string& name, std::size_t member) const {
    const TensorList members = call_.tensors_of(name);
    return call_[members.at(std::min(member, members.size() - 1))];
  }

  DType dtype_of_returned(const Parameter& parameter, std::size_t member) {
    if (spec_.returned_dtype) return spec_.returned_dtype(call_);
    return parameter.dtype_like.empty() ? parameter.dtypes.at(0)
                                        : counterpart(parameter.dtype_like, member).dtype;
  }

  void infer(const Parameter& parameter, Argument& argument) {
    const bool is_list = parameter.kind == Kind::tensor_list;
    TensorList members;
    for (std::size_t member = 0;
         member < (is_list ? call_.tensors_of(parameter.shape_like).size() : 1); ++member) {
      const DType dtype = dtype_of_returned(parameter, member);
      Dims shape = shape_along(spec_, shapes_.axes_of(parameter), shapes_.sizes, dtype);
      if (!parameter.shape_like.empty())
        shape = counterpart(parameter.shape_like, member).layout.shape;
      const std::string suffix = is_list ? fmt::format("[{}]", member) : "";
      members.push_back(call_.add({.name = argument.name + suffix,
                                   .label = argument.label + suffix,
                                   .role = Role::output,
                                   .returned = true,
                                   .dtype = dtype,
                                   .layout = Layout::dense(shape)}));
    }
    argument.value = is_list ? Argument::Value(members) : Argument::Value(members.front());
  }

  void check_list_length(const Parameter& parameter, const Argument& argument,
                         std::size_t length) const {
    if (parameter.kind != Kind::tensor_list || parameter.shape_like.empty() || length == 0) return;
    const Argument& model = call_.argument(parameter.shape_like);
    if (const std::size_t expected = tensors_in(model).size(); expected != length) {
      throw InvalidCase(kBadShape, "{} has {} tensors; it must have {}, as {} does", argument.label,
                        length, expected, model.label);
    }
  }

  void check_dtype(const Parameter& parameter, const Tensor& tensor, std::size_t member) const {
    std::vector<DType> allowed = parameter.dtypes;
    std::string why;
    if (!parameter.dtype_like.empty()) {
      const Tensor& model = counterpart(parameter.dtype_like, member);
      allowed.push_back(model.dtype);
      why = fmt::format(" (the dtype of {})", model.label);
    }
    if (!allowed.empty() && std::ranges::count(allowed, tensor.dtype) == 0) {
      throw InvalidCase("TENSOR_DTYPES_INVALID", "{} has dtype {}; it must be {}{}", tensor.label,
                        tensor.dtype, fmt::join(allowed, " or "), why);
    }
  }

  void check_shape(const Parameter& parameter, const Tensor& tensor, std::size_t member) {
    const Dims& shape = tensor.layout.shape;
    if (!parameter.shape_like.empty()) {
      const Tensor& model = counterpart(parameter.shape_like, member);
      if (shape == model.layout.shape) return;
      throw InvalidCase(kBadShape, "{} has shape {}; it must be {}, the shape of {}", tensor.label,
                        tuple_text(shape), tuple_text(model.layout.shape), model.label);
    }
    const auto& axes = shapes_.axes_of(parameter);
    if (parameter.has_any_rank()) return;
    if (shape.size() != axes.size()) {
      throw InvalidCase(kBadShape, "{} has shape {}; it must have rank {}: ({})", tensor.label,
                        tuple_text(shape), axes.size(), fmt::join(axes, ", "));
    }
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      const AxisTerm term(axes[axis]);
      const bool is_derived = spec_.derived_axes.contains(axes[axis]);
      std::string fact;
      if (!is_derived && !term.base.empty()) {
        const bool is_new =
            shapes_.sizes.try_emplace(term.base, (shape[axis] - term.offset) / term.factor).second;
        const std::string& origin = origins_.try_emplace(term.base, tensor.label).first->second;
        if (!is_new)
          fact = fmt::format(", and {} is {} in {}", term.base, shapes_.sizes[term.base], origin);
      }
      const int64_t size = shape_along(spec_, {axes[axis]}, shapes_.sizes, tensor.dtype).front();
      if (size == shape[axis]) continue;
      if (is_derived) fact = fmt::format(", and {} is {}", axes[axis], size);
      throw InvalidCase(kBadShape, "{} has shape {}; it must be ({}){}", tensor.label,
                        tuple_text(shape), fmt::join(axes, ", "), fact);
    }
  }

  void name_axes(const Parameter& parameter, Tensor& tensor) const {
    for (const std::string& name : shapes_.axes_of(parameter)) {
      const auto axis = std::ranges::find(spec_.axes, name, &Axis::name);
      tensor.axis_nouns.push_back(axis != spec_.axes.end() ? axis->noun : "");
    }
  }

  void check_sizes() const {
    for (const Axis& limit : spec_.axes) {
      const auto size = shapes_.sizes.find(limit.name);
      if (size == shapes_.sizes.end() || (size->second >= limit.low && size->second <= limit.high))
        continue;
      throw InvalidCase(kBadShape, "{} is {} in {}; it must be from {} to {}", limit.name,
                        size->second, origins_.at(limit.name), limit.low, limit.high);
    }
    for (const Constraint& constraint : spec_.constraints) {
      if (constraint.holds(shapes_.sizes)) continue;
      std::vector<std::string> sizes;
      for (const auto& [axis, size] : shapes_.sizes)
        sizes.push_back(fmt::format("{}={}", axis, size));
      throw InvalidCase(kBadShape, "the sizes are {}; {}", fmt::join(sizes, ", "), constraint.rule);
    }
  }

  const OpSpec& spec_;
  Call& call_;
  Shapes shapes_;
  std::map<std::string, std::string> origins_;  // the tensor that fixed each axis
};

}  // namespace

const std::vector<std::string>& Shapes::axes_of(const Parameter& parameter) const {
  const auto own = axes.find(parameter.name);
  return own != axes.end() ? own->second : parameter.axes;
}

AxisTerm::AxisTerm(std::string_view axis) {
  const auto take_number = [](std::string_view digits, int64_t& number) {
    if (digits.empty() || digits.find_first_not_of("0123456789") != std::string_view::npos)
      return false;
    return std::from_chars(digits.data(), digits.data() + digits.size(), number).ec == std::errc();
  };
  if (take_number(axis, offset)) return;
  if (const std::size_t times = axis.find('*');
      times != std::string_view::npos && take_number(axis.substr(0, times), factor))
    axis.remove_prefix(times + 1);
  if (const std::size_t plus = axis.rfind('+');
      plus != std::string_view::npos && take_number(axis.substr(plus + 1), offset))
    axis = axis.substr(0, plus);
  base = axis;
}

std::vector<std::string> bases_of(const OpSpec& spec, const std::vector<std::string>& axes) {
  std::vector<std::string> bases;
  for (const std::string& axis : axes) {
    const AxisTerm term(axis);
    if (axis != "..." && !term.base.empty() && !spec.derived_axes.contains(axis))
      bases.push_back(term.base);
  }
  return bases;
}

Dims shape_along(const OpSpec& spec, const std::vector<std::string>& axes, const AxisSizes& sizes,
                 DType dtype) {
  Dims shape;
  for (const std::string& axis : axes) {
    const AxisTerm term(axis);
    if (const auto derived = spec.derived_axes.find(axis); derived != spec.derived_axes.end()) {
      shape.push_back(derived->second(sizes, dtype));
    } else {
      shape.push_back(term.offset + (term.base.empty() ? 0 : term.factor * sizes.at(term.base)));
    }
  }
  return shape;
}

Shapes apply_shape_rules(const OpSpec& spec, Call& call) { return ShapeRules(spec, call).apply(); }

}  // namespace opgate
