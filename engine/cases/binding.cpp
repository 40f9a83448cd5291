#include "engine/cases/binding.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <utility>

#include "core/errors.h"
#include "core/shape_rules.h"
#include "core/text.h"
#include "engine/cases/attributes.h"
#include "engine/cases/criteria.h"
#include "engine/cases/goldens.h"
#include "engine/cases/hooks.h"
#include "engine/cases/input_data.h"
#include "engine/cases/other_calls.h"

namespace opgate {
namespace {

Operator require_operator(const Case& test, const Registry& registry,
                          const CaseSettings& settings) {
  if (test.api_name.empty()) throw InvalidCase("API_NAME_MISSING", "api_name is empty");
  const bool aclnn = settings.api == Api::aclnn;
  const auto refusal = [&](const std::string& advice) {
    return InvalidCase(aclnn ? "OP_API_NOT_FOUND" : "API_PARSE_FAIL", "api_name is '{}'; {}",
                       excerpt(test.api_name), advice);
  };
  if (find_operator(registry, aclnn ? Api::torch : Api::aclnn, test.api_name) != nullptr)
    throw refusal(aclnn ? "that is a case for e2e_runner" : "that is a case for aclnn_runner");
  Operator found{find_operator(registry, settings.api, test.api_name)};
  if (settings.user_specs != nullptr) found = settings.user_specs->find(test, found.spec);
  if (found.spec != nullptr) return found;
  std::vector<std::string_view> names;
  for (const OpSpec& each : registry) {
    if (!each.signature(settings.api).api_name.empty())
      names.emplace_back(each.signature(settings.api).api_name);
  }
  throw refusal(fmt::format("it must be one of {}{}{}", fmt::join(names, ", "),
                            aclnn ? ", or be declared in a header of --headers" : "",
                            did_you_mean(test.api_name, names)));
}

// A file's reader refuses these itself, but a case may also be made in code.
void require_sound_layouts(const Case& test) {
  const auto is_negative = [](int64_t each) { return each < 0; };
  for (const Slot& slot : test.slots) {
    for (const CaseTensor& tensor : slot.members) {
      const Layout& layout = tensor.layout;
      if (layout.shape.size() > kMaxCaseRank || layout.strides.size() != layout.shape.size() ||
          layout.offset < 0 || std::ranges::any_of(layout.shape, is_negative) ||
          std::ranges::any_of(layout.strides, is_negative))
        throw InvalidCase("TENSOR_PARAM_INVALID",
                          "a tensor has shape {}, strides {} and offset {}; it must have a stride "
                          "for each of at most {} axes, and none of these may be negative",
                          tuple_text(layout.shape), tuple_text(layout.strides), layout.offset,
                          kMaxCaseRank);
    }
  }
}

// Whether no byte is shared by two runs of its 4-bit elements, or with what lies beyond.
bool fills_whole_bytes(const Layout& layout) {
  int runs = 0;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] == 1) continue;
    const bool is_run = layout.strides[axis] == 1;
    if ((is_run ? layout.shape[axis] : layout.strides[axis]) % 2 != 0) return false;
    runs += static_cast<int>(is_run);
  }
  return layout.elements() == 0 ||
         (runs == 1 && layout.offset % 2 == 0 && layout.storage_elements() % 2 == 0);
}

// A few values about zero would leave most 4-bit codes untried.
ValueRange usual_range(const Parameter& parameter, DType dtype) {
  if (!is_packed(dtype) && dtype != DType::float4_e2m1fn_x2) return parameter.range;
  const bool is_stated =
      parameter.range.low != ValueRange().low || parameter.range.high != ValueRange().high;
  return is_stated ? parameter.range : ValueRange{info(dtype).lowest, info(dtype).highest};
}

class Binder {
 public:
  Binder(const Case& test, const Operator& found, const CaseSettings& settings)
      : case_(test),
        spec_(*found.spec),
        hooks_(*found.hooks),
        signature_(spec_.signature(settings.api)),
        settings_(settings),
        attributes_(test.attributes.begin(), test.attributes.end()) {}

  BoundCase bind(const DataHook& replace_data) {
    call_.function = signature_.function;
    call_.api_name = case_.api_name;
    call_.provider = case_.provider.path;
    call_.data_key = case_.data_key();
    call_.pattern = hooks_.pattern;
    if (hooks_.has_plugin) describe_for_hooks();
    call_.compute = case_.compute.value_or(settings_.compute);
    call_.accumulate = case_.accumulate.empty() ? settings_.accumulate : case_.accumulate;
    if (case_.slots.empty() && spec_.states_arguments)
      throw InvalidCase("TENSOR_PARAM_INVALID",
                        "tensor_view_shapes is empty; it must give a shape for each tensor");
    bind_arguments();
    BoundCase bound{.spec = &spec_,
                    .hooks = &hooks_,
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
    bound.may_be_refused = spec_.may_refuse && spec_.may_refuse(case_, bound.sizes);
    bound.call = std::move(call_);
    const auto spelled = take_spelled_data(bound.call);
    for (const auto& attribute : attributes_) {
      refuse_if_misspelt(attribute.first);
      if (hooks_.has_plugin) continue;
      bound.warnings.push_back(
          fmt::format("the attribute '{}' is no parameter of {} and was ignored",
                      excerpt(attribute.first), case_.api_name));
    }
    fill_data(bound, spelled, case_.patterns, settings_, replace_data);
    attach_golden(bound);
    if (!is_negative()) set_criteria(case_, settings_, hooks_.rules, bound);
    return bound;
  }

 private:
  void describe_for_hooks() {
    constexpr std::array kModes{"Enable", "Disable", "Promote"};
    call_.context = tensor_facts(case_);
    call_.context["testcase_name"] = case_.name;
    call_.context["golden_mode"] = kModes.at(static_cast<std::size_t>(settings_.golden_mode));
  }

  bool is_negative() const { return case_.expected_status != 0; }
  bool is_aclnn() const { return settings_.api == Api::aclnn; }
  bool takes_slot(const Parameter& parameter) const {
    return parameter.holds_tensors() &&
           (is_aclnn() || parameter.role != Role::output || parameter.is_passed);
  }
  bool takes_scalars(const Parameter& parameter) const {
    return is_aclnn() && (parameter.kind == Kind::scalar || parameter.kind == Kind::scalar_list);
  }
  uint64_t key(std::string_view parameter) const {
    return derive_key(settings_.seed, case_.data_key(), parameter);
  }

  // Removes the attribute, so that those left at the end are the unknown ones.
  std::optional<Literal> take_attribute(const Argument& argument) {
    auto node = attributes_.extract(argument.label);
    if (node.empty()) node = attributes_.extract(argument.name);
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
                        excerpt(key), case_.api_name, advice);
  }

  void check_scalar_count() const {
    const auto scalars =
        std::ranges::count_if(signature_.entries, [&](const Signature::Entry& entry) {
          return takes_scalars(spec_.parameter(entry.parameter));
        });
    if (std::ssize(case_.scalars) != scalars) {
      throw InvalidCase("Scalar_COUNT_MISMATCH",
                        "scalar_dtypes has {} entries; {} takes {} scalars", case_.scalars.size(),
                        case_.api_name, scalars);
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
                         case_.slots.size(), slot_labels.size(), case_.api_name,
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
        if (!entry.fallback.is_none() && !attributes_.contains(argument.name))
          attributes_.try_emplace(argument.label, entry.fallback);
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
      ids.push_back(
          call_.add({.name = argument.name + suffix,
                     .label = argument.label + suffix,
                     .role = parameter.role,
                     .is_unlisted = parameter.is_unlisted,
                     .dtype = member.dtype,
                     .acl_format = find_acl_format(member.format).value_or(Tensor().acl_format),
                     .layout = member.layout,
                     .data = member.data,
                     .given = member.given}));
      flat_slots_.push_back({ids.back(), is_output});
      ranges_[ids.back()] = member.range.value_or(usual_range(parameter, member.dtype));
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
      for (const auto& attribute : attributes_) refuse_if_misspelt(attribute.first);
      throw InvalidCase(is_aclnn() ? "PARAM_COUNT_MISMATCH" : "MISSING_REQUIRED_ATTR",
                        "attributes lacks '{}', which is required", argument.label);
    }
    return value;
  }

  // `given` is what the attributes say, if anything.
  Argument::Value bind_scalars(const Parameter& parameter, const Argument& argument,
                               const Argument::Value& given) {
    const ScalarSlot& slot = case_.scalars[scalars_bound_++];
    if (slot.members.empty() && !slot.is_list && !spec_.states_arguments) return {};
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
      if (is_packed(tensor.dtype) && !is_aclnn())
        throw InvalidCase("TENSOR_DTYPES_INVALID",
                          "{} has dtype {}, which PyTorch holds in pairs; it must be {}, with the "
                          "last axis halved",
                          tensor.label, tensor.dtype,
                          is_float(tensor.dtype) ? "float4_e2m1fn_x2" : "uint8");
      if (is_packed(tensor.dtype) && !fills_whole_bytes(layout))
        throw refuse(
            fmt::format("a byte holds two elements of {}, so one axis must have stride 1 and an "
                        "even size, and the other strides and the offset must be even",
                        tensor.dtype));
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
      if (!is_aclnn() && std::ranges::none_of(spec_.parameters, &Parameter::is_passed))
        throw InvalidCase("OUTPUT_INDEX_INVALID",
                          "output_tensor_indexes holds {}; {} takes no out= tensor", index,
                          case_.api_name);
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

  NamedValues take_spelled_data(const Call& call) {
    NamedValues spelled;
    for (const Argument& argument : call.arguments) {
      if (tensors_in(argument).empty() || spec_.parameter(argument.name).role == Role::output)
        continue;
      if (auto literal = take_attribute(argument)) spelled[argument.name] = std::move(*literal);
    }
    return spelled;
  }

  const Case& case_;
  const OpSpec& spec_;
  const Hooks& hooks_;
  const Signature& signature_;
  const CaseSettings& settings_;
  NamedValues attributes_;  // those that have not been taken
  Call call_;
  std::vector<std::size_t> slot_owners_;  // for each slot so far, its place in call_.arguments
  std::vector<FlatSlot> flat_slots_;
  std::size_t scalars_bound_ = 0;
  std::map<TensorId, ValueRange> ranges_;
};

}  // namespace

const Hooks& no_hooks() {
  static const Hooks none;
  return none;
}

BoundCase bind_case(const Case& test, const Registry& registry, const CaseSettings& settings,
                    const DataHook& replace_data) {
  require_sound_layouts(test);
  BoundCase bound =
      Binder(test, require_operator(test, registry, settings), settings).bind(replace_data);
  prepare_procedure(bound, test, registry, settings);
  return bound;
}

}  // namespace opgate
