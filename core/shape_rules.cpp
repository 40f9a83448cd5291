#include "core/shape_rules.h"

#include <fmt/ranges.h>

#include <algorithm>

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
    check_waiting_sizes();
    check_sizes();
    if (spec_.check) spec_.check(call_, shapes_.sizes);
    return std::move(shapes_);
  }

 private:
  // One size of one tensor.
  struct Place {
    const std::vector<std::string>* axes;
    std::string label;
    Dims shape;
    DType dtype;
    std::size_t axis;
  };

  // The tensor of parameter `name` that goes with a member of another parameter.
  const Tensor& counterpart(const std::string& name, std::size_t member) const {
    const TensorList members = call_.tensors_of(name);
    if (members.empty())
      throw InvalidCase(kBadShape,
                        "{} is None; it must be a tensor, since another is declared to be like it",
                        call_.argument(name).label);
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
      if (const Place place{&axes, tensor.label, shape, tensor.dtype, axis};
          !check_size(place, /*may_round=*/false))
        waiting_.push_back(place);
    }
  }

  // Says whether it could. One size tells one new axis, and a quotient only roughly.
  bool check_size(const Place& place, bool may_round) {
    const std::string& text = place.axes->at(place.axis);
    std::vector<std::string> known = bases_of(spec_, {text});
    std::vector<std::string> unknown = known;
    std::erase_if(unknown, [&](const std::string& name) { return shapes_.sizes.contains(name); });
    if (!unknown.empty()) {
      const AxisExpression expression(text);
      if (unknown.size() > 1 || (expression.divides() && !may_round)) return false;
      const std::string& name = unknown.front();
      const int64_t size = expression.solved_for(name, place.shape[place.axis], shapes_.sizes);
      shapes_.sizes[name] = size;
      origins_[name] = place.label;
      std::erase(known, name);
    }
    const int64_t size = shape_along(spec_, {text}, shapes_.sizes, place.dtype).front();
    if (size == place.shape[place.axis]) return true;
    std::string facts =
        spec_.derived_axes.contains(text) ? fmt::format(", and {} is {}", text, size) : "";
    for (const std::string& name : known)
      facts += fmt::format(", and {} is {} in {}", name, shapes_.sizes[name], origins_[name]);
    throw InvalidCase(kBadShape, "{} has shape {}; it must be ({}){}", place.label,
                      tuple_text(place.shape), fmt::join(*place.axes, ", "), facts);
  }

  void check_waiting_sizes() {
    for (bool may_round = false; !waiting_.empty();) {
      const auto checked = std::ranges::find_if(
          waiting_, [&](const Place& place) { return check_size(place, may_round); });
      const bool is_stuck = checked == waiting_.end();
      if (is_stuck && may_round)
        throw InvalidCase(
            kBadShape,
            "{} is declared with the size {}; all but one of those axes must also occur alone",
            waiting_.front().label, waiting_.front().axes->at(waiting_.front().axis));
      if (!is_stuck) waiting_.erase(checked);
      may_round = is_stuck;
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
  std::vector<Place> waiting_;                  // for other tensors to tell their axes
  std::map<std::string, std::string> origins_;  // the tensor that fixed each axis
};

}  // namespace

const std::vector<std::string>& Shapes::axes_of(const Parameter& parameter) const {
  const auto own = axes.find(parameter.name);
  return own != axes.end() ? own->second : parameter.axes;
}

std::vector<std::string> bases_of(const OpSpec& spec, const std::vector<std::string>& axes) {
  std::vector<std::string> bases;
  for (const std::string& axis : axes) {
    if (axis != "..." && !spec.derived_axes.contains(axis))
      std::ranges::move(AxisExpression(axis).names(), std::back_inserter(bases));
  }
  return bases;
}

Dims shape_along(const OpSpec& spec, const std::vector<std::string>& axes, const AxisSizes& sizes,
                 DType dtype) {
  Dims shape;
  for (const std::string& axis : axes) {
    if (const auto derived = spec.derived_axes.find(axis); derived != spec.derived_axes.end()) {
      shape.push_back(derived->second(sizes, dtype));
    } else {
      shape.push_back(AxisExpression(axis).at(sizes));
    }
  }
  return shape;
}

Shapes apply_shape_rules(const OpSpec& spec, Call& call) { return ShapeRules(spec, call).apply(); }

}  // namespace opgate
