#include "engine/specs/declarations.h"

#include <algorithm>
#include <array>

#include "core/errors.h"

namespace opgate {
namespace {

using nlohmann::json;

// Sizes for the axes of a probe that are no widths. They differ, so that swapped axes show.
constexpr std::array kSmallSizes{3, 5, 2, 7};
constexpr int64_t kPoolSize = 41;
constexpr std::array kSweptSizes{1, 33, 257};

struct IndexRule {
  std::string parameter;
  std::string axis;
  bool is_distinct = false;
};

Role role_in(const json& name) {
  if (name == "in_place") return Role::in_place;
  return name == "output" ? Role::output : Role::input;
}

DType declared_dtype(const json& name) {
  return find_dtype(name.get<std::string>()).value_or(DType::float32);
}

int64_t size_of_axis(const std::vector<Parameter>& parameters, const Call& call,
                     const std::string& axis) {
  for (const Parameter& parameter : parameters) {
    const auto place = std::ranges::find(parameter.axes, axis);
    const Tensor* tensor = place != parameter.axes.end() ? call.tensor(parameter.name) : nullptr;
    if (tensor != nullptr && tensor->layout.shape.size() == parameter.axes.size())
      return tensor->layout.shape[place - parameter.axes.begin()];
  }
  throw InvalidCase("INPUT_GEN_FAILURE",
                    "no tensor of the case has the axis {}, which indices are drawn for", axis);
}

SourcePtr draw_indices(const Tensor& tensor, const IndexRule& rule, int64_t limit, IndexFill fill,
                       Random& random) {
  const int64_t count = tensor.layout.elements();
  if ((rule.is_distinct ? count : std::min<int64_t>(count, 1)) > limit ||
      static_cast<double>(limit - 1) > info(tensor.dtype).highest)
    throw InvalidCase("INPUT_GEN_FAILURE", "{} cannot hold {}{} indices of {} for {} = {}",
                      tensor.label, count, rule.is_distinct ? " distinct" : "", tensor.dtype,
                      rule.axis, limit);
  Dims indices = rule.is_distinct ? random.distinct(count, limit) : Dims(count);
  for (int64_t i = 0; i < count; ++i) {
    if (fill == IndexFill::sequential) {
      indices[i] = i % limit;
    } else if (!rule.is_distinct) {
      indices[i] = random.between(0, limit - 1);
    }
  }
  return make_listed_source(tensor.dtype, std::vector<double>(indices.begin(), indices.end()));
}

void check_indices(const Tensor& tensor, const IndexRule& rule, int64_t limit) {
  Dims indices = integers_of(tensor);
  std::ranges::sort(indices);
  if (!indices.empty() && (indices.front() < 0 || indices.back() >= limit))
    throw InvalidCase("INPUT_GEN_FAILURE", "{} holds {}; it must be from 0 to {}, since {} is {}",
                      tensor.label, indices.front() < 0 ? indices.front() : indices.back(),
                      limit - 1, rule.axis, limit);
  if (const auto twice = std::ranges::adjacent_find(indices);
      rule.is_distinct && twice != indices.end())
    throw InvalidCase("INPUT_GEN_FAILURE", "{} holds {} twice; its indices must be distinct",
                      tensor.label, *twice);
}

void set_index_rules(OpSpec& spec, const std::vector<IndexRule>& rules) {
  spec.fill_indices = [rules, parameters = spec.parameters](Call& call, IndexFill fill,
                                                            Random& random) {
    for (const IndexRule& rule : rules) {
      if (Tensor* tensor = call.tensor(rule.parameter); tensor != nullptr && !tensor->data)
        tensor->data =
            draw_indices(*tensor, rule, size_of_axis(parameters, call, rule.axis), fill, random);
    }
  };
  spec.finish_inputs = [rules, parameters = spec.parameters](Call& call) {
    for (const IndexRule& rule : rules) {
      if (const Tensor* tensor = call.tensor(rule.parameter))
        check_indices(*tensor, rule, size_of_axis(parameters, call, rule.axis));
    }
  };
}

void declare_tensor(Parameter& parameter, const json& declared) {
  if (declared.contains("axes")) parameter.axes = declared.at("axes");
  parameter.shape_like = declared.value("shape_like", "");
  parameter.dtype_like = declared.value("dtype_like", "");
  parameter.optional = declared.value("optional", false);
  parameter.is_index = declared.contains("indexes");
  for (const json& name : declared.value("dtypes", json::array()))
    parameter.dtypes.push_back(declared_dtype(name));
  if (declared.contains("range"))
    parameter.range = {declared.at("range").at(0), declared.at("range").at(1)};
  if (!declared.contains("role")) return;
  parameter.role = role_in(declared.at("role"));
  parameter.is_unlisted = false;
}

void add_probe_hints(OpSpec& spec, const std::vector<IndexRule>& rules) {
  Variant small;
  Variant even;
  for (const Axis& axis : spec.axes) {
    if (axis.is_width) continue;
    const bool is_pool = std::ranges::count(rules, axis.name, &IndexRule::axis) > 0;
    const auto within = [&](int64_t size) { return std::clamp(size, axis.low, axis.high); };
    small.sizes[axis.name] =
        within(is_pool ? kPoolSize : kSmallSizes.at(even.sizes.size() % kSmallSizes.size()));
    even.sizes[axis.name] = within(is_pool ? kPoolSize - 1 : 4);
    for (const int64_t size : kSweptSizes)
      spec.probes.legal.push_back({.name = fmt::format("{}={}", axis.name, within(size)),
                                   .sizes = {{axis.name, within(size)}}});
  }
  if (!small.sizes.empty()) spec.probes.bases = {small, even};
}

}  // namespace

Parameter parameter_in(const json& description) {
  const std::string kind = description.at("kind");
  Parameter parameter{.name = description.at("name"),
                      .kind = Kind::expression,
                      .role = role_in(description.at("role")),
                      .axes = {"..."}};
  if (kind != "value") parameter.kind = kind == "tensors" ? Kind::tensor_list : Kind::tensor;
  return parameter;
}

Hooks hooks_in(const json& reply) {
  return {.has_plugin = reply.at("has_plugin"),
          .rules = rules_in(reply.at("tolerance")),
          .golden_source = reply.at("golden_source"),
          .has_customize = reply.at("has_customize"),
          .has_compare = reply.at("has_compare"),
          .has_pre_compare = reply.at("has_pre_compare")};
}

json tolerance_of(const Hooks::Rules& rules) {
  json tolerance = json::object();
  for (const auto& [dtype, rule] : rules) {
    json& numbers = tolerance[std::string(info(dtype).name)] = {{"limit", rule.limit}};
    if (rule.standard) numbers["standard"] = name_of(*rule.standard);
    if (rule.is_quant) numbers["standard"] = "quant";
    for (const auto& [name, number] :
         {std::pair{"rtol", rule.rtol}, {"atol", rule.atol}, {"ptol", rule.miss_fraction}}) {
      if (number) numbers[name] = *number;
    }
  }
  return tolerance;
}

Hooks::Rules rules_in(const json& tolerance) {
  Hooks::Rules rules;
  for (const auto& entry : tolerance.items()) {
    const json& numbers = entry.value();
    const auto number = [&](const char* name) {
      return numbers.contains(name) ? std::optional<double>(numbers.at(name).get<double>())
                                    : std::nullopt;
    };
    const std::string standard = numbers.value("standard", "");
    Hooks::Rule rule{.is_quant = standard == "quant",
                     .rtol = number("rtol"),
                     .atol = number("atol"),
                     .miss_fraction = number("ptol"),
                     .limit = numbers.value("limit", 0.0)};
    if (const auto* const name = std::ranges::find(kStandardNames, standard);
        name != kStandardNames.end())
      rule.standard = static_cast<Standard>(name - kStandardNames.begin());
    rules[declared_dtype(entry.key())] = rule;
  }
  return rules;
}

void apply_declarations(OpSpec& spec, const json& declarations, const ConstraintTest& holds) {
  std::vector<IndexRule> rules;
  for (Parameter& parameter : spec.parameters) {
    if (declarations.at("values").contains(parameter.name))
      parameter.tried_values = declarations.at("values").at(parameter.name);
    if (!declarations.at("tensors").contains(parameter.name)) continue;
    const json& declared = declarations.at("tensors").at(parameter.name);
    declare_tensor(parameter, declared);
    if (parameter.is_index)
      rules.push_back({parameter.name, declared.at("indexes"), declared.value("distinct", false)});
  }
  for (const json& axis : declarations.at("axes"))
    spec.axes.push_back(
        {axis.at("name"), axis.at("low"), axis.at("high"), axis.at("name"), axis.at("is_width")});
  for (const json& each : declarations.at("constraints")) {
    const std::string rule = each;
    spec.constraints.push_back(
        {rule, [rule, holds](const AxisSizes& sizes) { return holds(rule, sizes); }});
  }
  spec.repeatable = declarations.at("repeatable");
  if (!rules.empty()) set_index_rules(spec, rules);
  add_probe_hints(spec, rules);
}

}  // namespace opgate
