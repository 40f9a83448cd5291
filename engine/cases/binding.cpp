#include "engine/cases/binding.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <utility>

#include "core/errors.h"
#include "core/shape_rules.h"
#include "core/text.h"
#include "engine/cases/attributes.h"
#include "engine/cases/other_calls.h"
#include "engine/cases/criteria.h"
#include "engine/cases/goldens.h"
#include "engine/cases/hooks.h"
#include "engine/cases/input_data.h"

namespace opgate {
namespace {

const OpSpec& require_operator(const CaseRow& row, const Case& parsed, const Registry& registry,
                               const CaseSettings& settings) {
  if (row.api_name().empty()) throw InvalidCase("API_NAME_MISSING", "api_name is empty");
  const bool aclnn = settings.api == Api::aclnn;
  const auto refusal = [&](const std::string& advice) {
    return InvalidCase(aclnn ? "OP_API_NOT_FOUND" : "API_PARSE_FAIL", "api_name is '{}'; {}",
                       excerpt(row.api_name()), advice);
  };
  if (find_operator(registry, aclnn ? Api::torch : Api::aclnn, row.api_name()) != nullptr)
    throw refusal(aclnn ? "that is a case for e2e_runner" : "that is a case for aclnn_runner");
  const OpSpec* spec = find_operator(registry, settings.api, row.api_name());
  if (settings.user_specs != nullptr) spec = settings.user_specs->find(row, parsed, spec);
  if (spec != nullptr) return *spec;
  std::vector<std::string_view> names;
  for (const OpSpec& each : registry) {
    if (!each.signature(settings.api).api_name.empty())
      names.emplace_back(each.signature(settings.api).api_name);
  }
  throw refusal(fmt::format("it must be one of {}{}{}", fmt::join(names, ", "),
                            aclnn ? ", or be declared in a header of --headers" : "",
                            did_you_mean(row.api_name(), names)));
}

class Binder {
 public:
  Binder(const CaseRow& row, Case parsed, const OpSpec& spec, const CaseSettings& settings)
      : row_(row),
        spec_(spec),
        signature_(spec.signature(settings.api)),
        settings_(settings),
        case_(std::move(parsed)) {}

  BoundCase bind(const DataHook& replace_data) {
    call_.function = signature_.function;
    call_.api_name = row_.api_name();
    call_.provider = row_.provider.path;
    if (spec_.hooks) call_.form = spec_.hooks->form;
    if (spec_.hooks && spec_.hooks->has_plugin) describe_for_hooks();
    call_.compute = read_compute_type(row_, settings_.compute);
    if (case_.slots.empty() && spec_.is_built_in)
      throw InvalidCase("TENSOR_PARAM_INVALID",
                        "tensor_view_shapes is empty; it must give a shape for each tensor");
    bind_arguments();
    BoundCase bound{.spec = &spec_,
                    .ranges = ranges_,
                    .slots = std::move(flat_slots_),
                    .has_golden = case_.has_golden && settings_.golden_mode != GoldenMode::disable,
                    .deterministic = take_deterministic_level() > 0,
                    .expected_status = case_.expected_status,
                    .procedure = case_.procedure};
    if (!is_negative()) {
      Shapes shapes = apply_shape_rules(spec_, call_);
      bound.sizes = std::move(shapes.sizes);
      bound.axes = std::move(shapes.axes);
    }
    check_layouts();
    if (!is_negative()) order_outputs();
    bound.may_be_refused = is_unpromised_layout();
    bound.call = std::move(call_);
    const auto spelled = take_spelled_data(bound.call);
    for (const auto& attribute : case_.attributes) {
      refuse_if_misspelt(attribute.first);
      if (spec_.hooks && spec_.hooks->has_plugin) continue;
      bound.warnings.push_back(
          fmt::format("the attribute '{}' is no parameter of {} and was ignored",
                      excerpt(attribute.first), row_.api_name()));
    }
    fill_data(bound, spelled, row_.data_key(), settings_, replace_data);
    attach_golden(bound);
    if (!is_negative()) read_criteria(row_, settings_, rules_of(spec_), bound);
    return bound;
  }

 private:
  void describe_for_hooks() {
    constexpr std::array kModes{"'Enable'", "'Disable'", "'Promote'"};
    call_.context = expanded_cells(case_);
    call_.context["testcase_name"] = repr(row_.name());
    call_.context["golden_mode"] = kModes.at(static_cast<std::size_t>(settings_.golden_mode));
  }

  bool is_negative() const { return case_.expected_status != 0; }
  bool is_aclnn() const { return settings_.api == Api::aclnn; }
  bool takes_slot(const Parameter& parameter) const {
    return parameter.holds_tensors() &&
           (is_aclnn() || parameter.role != Role::output || parameter.is_passed);
  }
  bool is_unpromised_layout() const {
    return !spec_.is_built_in && row_.is_probe() && row_.cells.contains("tensor_view_strides");
  }
  bool takes_scalars(const Parameter& parameter) const {
    return is_aclnn() && (parameter.kind == Kind::scalar || parameter.kind == Kind::scalar_list);
  }
  uint64_t key(std::string_view parameter) const {
    return derive_key(settings_.seed, row_.data_key(), parameter);
  }

  // Removes the attribute, so that those left at the end are the unknown ones.
  std::optional<Literal> take_attribute(const Argument& argument) {
    auto node = case_.attributes.extract(argument.label);
    if (node.empty()) node = case_.attributes.extract(argument.name);
    if (node.empty() || node.mapped().is_none()) return {};
    if (!is_aclnn() && node.mapped().string() != nullptr && *node.mapped().string() == "None")
      return {};
    return std::move(node.mapped());
  }

  int64_t take_deterministic_level() {
    constexpr const char* kName = "batch_deterministic_level";
    const auto level = take_attribute({.name = kName, .label = kName});
    return level ? std::get<int64_t>(attribute_value(*level, Kind::int64, settings_.api, kName))
                 : 0;
  }

  // Without an attribute that was only misspelt, the case would test something else.
  void refuse_if_misspelt(const std::string& key) const {
    std::vector<std::string_view> names;
    for (const Signature::Entry& entry : signature_.entries) {
      if (key == entry.name() || key == entry.parameter) return;
      names.insert(names.end(), {entry.name(), entry.parameter});
    }
    const std::string advice = did_you_mean(key, names);
    if (!advice.empty())
      throw InvalidCase("PARAM_COUNT_MISMATCH", "the attribute '{}' is no parameter of {}{}",
                        excerpt(key), row_.api_name(), advice);
  }

  void check_scalar_count() const {
    const auto scalars =
        std::ranges::count_if(signature_.entries, [&](const Signature::Entry& entry) {
          return takes_scalars(spec_.parameter(entry.parameter));
        });
    if (std::ssize(case_.scalars) != scalars) {
      throw InvalidCase("Scalar_COUNT_MISMATCH",
                        "scalar_dtypes has {} entries; {} takes {} scalars", case_.scalars.size(),
                        row_.api_name(), scalars);
    }
  }

  void bind_arguments() {
    std::vector<std::string> slot_labels;
    for (const Signature::Entry& entry : signature_.entries) {
      if (takes_slot(spec_.parameter(entry.parameter))) slot_labels.emplace_back(entry.name());
    }
    const auto wrong_count = [&] {
      return InvalidCase(is_aclnn() ? "Tensor_COUNT_MISMATCH" : "TENSOR_COUNT_MISMATCH",
                         "tensor_view_shapes has {} slots, which do not fit the {} tensors of {}: "
                         "{}; None stands for an absent one",
                         case_.slots.size(), slot_labels.size(), row_.api_name(),
                         fmt::join(slot_labels, ", "));
    };
    if (is_aclnn() && case_.slots.size() != slot_labels.size()) throw wrong_count();
    check_scalar_count();

    const bool some_dropped = case_.slots.size() < slot_labels.size();
    for (const Signature::Entry& entry : signature_.entries) {
      const Parameter& parameter = spec_.parameter(entry.parameter);
      Argument argument{.name = parameter.name,
                        .label = std::string(entry.name()),
                        .by_keyword = entry.by_keyword};
      const bool optional = parameter.optional || entry.optional;
      if (!parameter.holds_tensors()) {
        if (!entry.fallback.empty() && !case_.attributes.contains(argument.name))
          case_.attributes.try_emplace(argument.label, parse_literal(entry.fallback));
        argument.value = bind_value(parameter, argument, optional);
      } else if (!takes_slot(parameter)) {
        argument.returned = true;
      } else if (slot_owners_.size() == case_.slots.size()) {
        if (!optional) throw wrong_count();
      } else if (const Slot& slot = case_.slots[slot_owners_.size()];
                 !(some_dropped && optional) || suits(parameter, slot)) {
        argument.value = bind_slot(parameter, argument, slot, optional);
        slot_owners_.push_back(call_.arguments.size());
      }
      call_.arguments.push_back(std::move(argument));
    }
    if (slot_owners_.size() != case_.slots.size()) throw wrong_count();
  }

  // Framework files may drop an absent optional, so only dtype and rank tell whose a slot is.
  static bool suits(const Parameter& parameter, const Slot& slot) {
    if (slot.members.empty()) return true;
    const CaseTensor& tensor = slot.members.front();

    const bool any_dtype = parameter.dtypes.empty() || !parameter.dtype_like.empty();
    return !parameter.is_unused &&
           (parameter.has_any_rank() || tensor.layout.shape.size() == parameter.axes.size()) &&
           (any_dtype || std::ranges::count(parameter.dtypes, tensor.dtype) > 0);
  }

  Argument::Value bind_slot(const Parameter& parameter, const Argument& argument, const Slot& slot,
                            bool optional) {
    const bool is_output = is_aclnn() && parameter.role == Role::output;
    if (slot.members.empty()) {
      flat_slots_.push_back({.is_output = is_output});
      if (optional || is_negative()) return {};
      throw InvalidCase("TENSOR_PARAM_INVALID", "{} is None; it is required", argument.label);
    }
    if (slot.is_list != (parameter.kind == Kind::tensor_list)) {
      throw InvalidCase(
          "PARAM_TYPE_MISMATCH", "{} must be {}", argument.label,
          slot.is_list ? "one tensor, not a list" : "a list of tensors, such as ((2,3),(4,))");
    }
    TensorList ids;
    for (const CaseTensor& member : slot.members) {
      const std::string suffix = slot.is_list ? fmt::format("[{}]", ids.size()) : "";
      ids.push_back(call_.add({.name = argument.name + suffix,
                               .label = argument.label + suffix,
                               .role = parameter.role,
                               .is_unlisted = parameter.is_unlisted,
                               .dtype = member.dtype,
                               .acl_format = member.acl_format,
                               .layout = member.layout}));
      flat_slots_.push_back({ids.back(), is_output});
      ranges_[ids.back()] = member.range.value_or(parameter.range);
    }
    return slot.is_list ? Argument::Value(ids) : Argument::Value(ids.front());
  }

  Argument::Value bind_value(const Parameter& parameter, const Argument& argument, bool optional) {
    const auto literal = take_attribute(argument);
    Argument::Value value;
    if (literal) value = attribute_value(*literal, parameter.kind, settings_.api, argument.label);
    if (takes_scalars(parameter)) return bind_scalars(parameter, argument, value);
    if (const auto* number = std::get_if<int64_t>(&value);
        number != nullptr && (*number < parameter.lowest || *number > parameter.highest))
      throw InvalidCase("PARAM_TYPE_MISMATCH", "the attribute {} is {}; its C type holds {} to {}",
                        argument.label, *number, parameter.lowest, parameter.highest);
    if (!literal && !optional) {
      for (const auto& attribute : case_.attributes) refuse_if_misspelt(attribute.first);
      throw InvalidCase(is_aclnn() ? "PARAM_COUNT_MISMATCH" : "MISSING_REQUIRED_ATTR",
                        "attributes lacks '{}', which is required", argument.label);
    }
    return value;
  }

  // `given` is what the attributes say, if anything.
  Argument::Value bind_scalars(const Parameter& parameter, const Argument& argument,
                               const Argument::Value& given) {
    const ScalarSlot& slot = case_.scalars[scalars_bound_++];
    if (slot.members.empty() && !slot.is_list && !spec_.is_built_in) return {};
    if (slot.is_list != (parameter.kind == Kind::scalar_list) || slot.members.empty())
      throw InvalidCase("SCALAR_DTYPES_INVALID", "scalar_dtypes must have {} for {}",
                        parameter.kind == Kind::scalar ? "one dtype" : "a tuple of dtypes",
                        argument.label);
    ScalarList values;
    if (const auto* one = std::get_if<Scalar>(&given)) values.push_back(*one);
    if (const auto* list = std::get_if<ScalarList>(&given)) values = *list;
    if (given.index() != 0 && values.size() != slot.members.size())
      throw InvalidCase("Scalar_COUNT_MISMATCH",
                        "the attribute {} has {} values, and scalar_dtypes has {} dtypes for it",
                        argument.label, values.size(), slot.members.size());
    ScalarList scalars;
    for (const CaseScalar& scalar : slot.members) {
      const int64_t index = std::ssize(scalars);
      // One draw among so many is as good as never a forced value.
      const double value =
          given.index() != 0
              ? round_to(scalar.dtype, values[index].value)
              : make_random_source(scalar.dtype, INT32_MAX, scalar.range.value_or(parameter.range),
                                   key(argument.name))
                    ->read_as_double({index, 1})
                    .front();
      scalars.push_back({scalar.dtype, value});
    }
    return slot.is_list ? Argument::Value(scalars) : Argument::Value(scalars.front());
  }

  void check_layouts() const {
    // A broadcast view costs its logical size in time, however small its storage is.
    double bytes = 0;
    for (const Tensor& tensor : call_.tensors) {
      const int64_t elements = std::max(tensor.layout.storage_elements(), tensor.layout.elements());
      bytes += static_cast<double>(elements) * static_cast<double>(element_bytes(tensor.dtype));
    }
    if (const auto limit = static_cast<double>(settings_.byte_limit); bytes > limit) {
      throw InvalidCase("STC_SHAPE_OUT_OF_BOUND",
                        "the tensors take {:.4g} GiB; the limit is {:.4g} GiB (see --limit)",
                        bytes * 0x1p-30, limit * 0x1p-30);
    }
    for (const Tensor& tensor : call_.tensors) {
      const Layout& layout = tensor.layout;
      const auto refuse = [&](const std::string& rule) {
        return InvalidCase("TENSOR_PARAM_INVALID", "{} has shape {}, strides {} and offset {}; {}",
                           tensor.label, tuple_text(layout.shape), tuple_text(layout.strides),
                           layout.offset, rule);
      };
      if (layout.extent() > layout.storage_elements()) {
        throw refuse(
            fmt::format("it spans {} elements, and must fit its tensor_storage_shapes entry, {}",
                        layout.extent(), tuple_text(layout.storage_shape)));
      }
      if (!is_negative() && tensor.role != Role::input && !tensor.is_unlisted &&
          layout.overlaps_itself())
        throw refuse("the elements of a written tensor must not overlap");
    }
  }

  // The case may order the outputs. It cannot leave one unjudged.
  void order_outputs() {
    const auto add = [&](const Argument& argument) {
      for (const TensorId id : tensors_in(argument)) {
        if (call_[id].role != Role::input && std::ranges::count(call_.outputs, id) == 0)
          call_.outputs.push_back(id);
      }
    };
    for (const int64_t index : case_.output_slots) {
      if (!is_aclnn() && spec_.is_built_in)
        throw InvalidCase("OUTPUT_INDEX_INVALID",
                          "output_tensor_indexes holds {}; {} takes no out= tensor", index,
                          row_.api_name());
      const Argument& argument =
          indexed(index, true, "output_tensor_indexes", "OUTPUT_INDEX_INVALID");
      if (spec_.parameter(argument.name).role == Role::input) {
        throw InvalidCase("OUTPUT_INDEX_MISMATCH",
                          "output_tensor_indexes holds {}, which is {}; that is not an output",
                          index, argument.label);
      }
      add(argument);
    }
    for (const int64_t index : case_.in_place_indexes) {
      const char* column = is_aclnn() ? "output_inplace_indexes" : "inplace_input_indexes";
      const Argument& argument = indexed(index, is_aclnn(), column, "OUTPUT_INPLACE_INDEX_INVALID");
      if (spec_.parameter(argument.name).role != Role::in_place) {
        throw InvalidCase("OUTPUT_INPLACE_INDEX_INVALID",
                          "{} holds {}, which is {}; that is not updated in place", column, index,
                          argument.label);
      }
    }
    for (const Argument& argument : call_.arguments) {
      if (argument.returned) add(argument);
    }
    std::ranges::for_each(call_.arguments, add);
  }

  // An index counts slots, or else arguments.
  const Argument& indexed(int64_t index, bool of_slot, const char* column, const char* word) const {
    const int64_t count = of_slot ? std::ssize(slot_owners_) : std::ssize(call_.arguments);
    if (index < -count || index >= count)
      throw InvalidCase(word, "{} holds {}; it must be below {}", column, index, count);
    const auto place = static_cast<std::size_t>(index < 0 ? index + count : index);
    return call_.arguments[of_slot ? slot_owners_[place] : place];
  }

  std::map<std::string, Literal> take_spelled_data(const Call& call) {
    std::map<std::string, Literal> spelled;
    for (const Argument& argument : call.arguments) {
      if (tensors_in(argument).empty() || spec_.parameter(argument.name).role == Role::output)
        continue;
      if (auto literal = take_attribute(argument)) spelled[argument.name] = std::move(*literal);
    }
    return spelled;
  }

  const CaseRow& row_;
  const OpSpec& spec_;
  const Signature& signature_;
  const CaseSettings& settings_;
  Case case_;
  Call call_;
  std::vector<std::size_t> slot_owners_;  // for each slot so far, its place in call_.arguments
  std::vector<FlatSlot> flat_slots_;
  std::size_t scalars_bound_ = 0;
  std::map<TensorId, ValueRange> ranges_;
};

}  // namespace

BoundCase bind_case(const CaseRow& row, const Registry& registry, const CaseSettings& settings,
                    const DataHook& replace_data) {
  Case parsed = parse_case(row, settings.api);
  const OpSpec& spec = require_operator(row, parsed, registry, settings);
  BoundCase bound = Binder(row, std::move(parsed), spec, settings).bind(replace_data);
  prepare_procedure(bound, row, registry, settings);
  return bound;
}

}  // namespace opgate
