#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/text.h"
#include "engine/cases/hooks.h"
#include "engine/cases/steering.h"
#include "engine/probes/candidates.h"
#include "engine/probes/spacings.h"

namespace opgate {
namespace {

// Around every usual vector and tile size.
constexpr std::array kWidths{1,   2,   3,   4,   5,   7,   8,   9,   15, 16, 17,
                             24,  31,  32,  33,  48,  63,  64,  65,  80, 96, 127,
                             128, 129, 192, 255, 256, 257, 384, 511, 512};
constexpr std::array kSquareWidths{16, 32, 64, 128, 256};
// What the other widths are while one is swept. It differs from each of kWidths.
constexpr int64_t kOtherWidth = 20;

using namespace spacings;

// Without the letters that -t cannot take.
std::string label_of(const Literal& value) {
  std::string label = repr(value);
  if (value.tuple() != nullptr) {
    std::vector<std::string> items;
    for (const Literal& item : *value.tuple()) items.push_back(label_of(item));
    label = value.is_list
                ? fmt::format("[{}]", fmt::join(items, ","))
                : fmt::format("({}{})", fmt::join(items, ","), items.size() == 1 ? "," : "");
  }
  std::erase_if(label, [](char letter) { return letter == ' ' || letter == '\''; });
  std::ranges::replace(label, ',', '+');
  return label;
}

class LegalEdits {
 public:
  LegalEdits(const Draft& base, const Domain& domain)
      : base_(base), spec_(*base.spec), domain_(domain) {}

  Candidates standard() {
    varies_ = Varies::layouts;
    add("plain", all_dense(base_));
    add_layouts();
    varies_ = Varies::values;
    add_optionals();
    varies_ = Varies::dtypes;
    add_dtypes();
    varies_ = Varies::values;
    add_values();
    varies_ = Varies::sizes;
    for (const Variant& form : spec_.forms) {
      add(form.name, varied(form));
      add(form.name + ":strided", each_tensor(varied(form), {strided, padded}));
      add(form.name + ":transposed", each_tensor(varied(form), {transposed}));
    }
    for (const Variant& variant : spec_.probes.legal) {
      add_variant(variant);
      if (variant.is_common)
        add(variant.name + ":strided",
            each_tensor(varied(variant), {strided, padded, padded_outside, offset}));
    }
    varies_ = Varies::procedures;
    add_procedures();
    return std::move(made_);
  }

  Candidates widths() {
    const Draft full = with_all_optionals();
    std::vector<Axis> axes = spec_.axes;
    std::erase_if(
        axes, [&](const Axis& axis) { return !axis.is_width || !full.sizes.contains(axis.name); });
    const auto with_all = [&](int64_t width) {
      Draft draft = full;
      for (const Axis& axis : axes) draft.sizes[axis.name] = std::clamp(width, axis.low, axis.high);
      return draft;
    };
    // The label gives the size that is really run.
    const auto add_fitted = [&](Draft draft, const std::string& suffix = "") {
      domain_.fit_sizes(draft);
      std::vector<std::string> parts;
      parts.reserve(axes.size());
      for (const Axis& axis : axes)
        parts.push_back(fmt::format("{}={}", axis.name, draft.sizes.at(axis.name)));
      add(fmt::format("{}{}", fmt::join(parts, ":"), suffix), std::move(draft));
    };
    for (const Axis& axis : axes) {
      Dims widths(kWidths.begin(), kWidths.end());
      if (const auto& rules = domain_.support(spec_).sizes; rules.contains(axis.name))
        std::ranges::copy(rules.at(axis.name).values, std::back_inserter(widths));
      for (const int64_t width : widths) {
        Draft draft = with_all(kOtherWidth);
        draft.sizes[axis.name] = std::clamp(width, axis.low, axis.high);
        add_fitted(std::move(draft));
      }
    }
    for (const int64_t width : kSquareWidths) {
      if (axes.empty()) break;
      add_fitted(with_all(width));
      for (const Variant& variant : spec_.probes.legal) {
        if (!variant.is_common) continue;
        const Draft common = with_variant(with_all(width), variant);
        add_fitted(common, ":" + variant.name);
        add_fitted(each_tensor(common, {padded, padded_outside}), ":" + variant.name + ":padded");
      }
    }
    return std::move(made_);
  }

 private:
  void add(std::string label, Draft draft) {
    made_.push_back({std::move(label), std::move(draft), "", {varies_}});
  }

  // One that is named after its size gets the name of the size that is really run.
  void add_variant(const Variant& variant) {
    Draft draft = varied(variant);
    std::string label = variant.name;
    if (const auto size = variant.sizes.begin();
        variant.sizes.size() == 1 && variant.patterns.empty() &&
        label == fmt::format("{}={}", size->first, size->second)) {
      draft.sizes = steered(draft.sizes, spec_.constraints, spec_.axes);
      label = fmt::format("{}={}", size->first, draft.sizes.at(size->first));
    }
    made_.push_back({std::move(label), std::move(draft), "", varied_by(variant)});
  }

  static Draft all_dense(Draft draft) {
    for (const Parameter* parameter : draft.tensor_parameters())
      set_spacing(draft, *parameter, dense);
    return draft;
  }

  Draft with_all_optionals() const {
    Draft full = base_;
    for (const Parameter* parameter : base_.tensor_parameters()) {
      if (!base_.has(parameter->name))
        domain_.attempt(full, [&](Draft& each) { each.set_present(*parameter, true); });
    }
    return full;
  }

  // An optional that the variant would like is left out where it is not supported.
  Draft varied(Variant variant) const {
    const auto& present = domain_.support(spec_).present;
    std::erase_if(variant.present, [&](const std::string& name) {
      return present.contains(name) && !present.at(name) && !variant.attributes.contains(name);
    });
    return with_variant(base_, variant);
  }

  // Such as offsets, whose rows must not all become the first.
  bool may_have_structure(const Parameter& parameter) const {
    return parameter.is_index ||
           (!spec_.states_values &&
            (base_.attributes.contains(parameter.name) ||
             std::ranges::any_of(base_.tensors.at(parameter.name),
                                 [](const DraftTensor& each) { return !is_float(each.dtype); })));
  }

  // Each tensor gets the first of these spacings that is supported for it.
  Draft each_tensor(Draft draft, std::initializer_list<MakeSpacing> choices) const {
    domain_.fit_sizes(draft);
    for (const Parameter* parameter : draft.tensor_parameters()) {
      for (const MakeSpacing make : choices) {
        if (make == broadcast && may_have_structure(*parameter)) continue;
        if (domain_.attempt(draft, [&](Draft& each) { set_spacing(each, *parameter, make); }))
          break;
      }
    }
    return draft;
  }

  void add_layouts() {
    for (const Parameter* parameter : base_.tensor_parameters()) {
      std::vector<std::pair<const char*, MakeSpacing>> kinds{
          {"offset", offset}, {"padded", padded}, {"strided", strided}};
      if (parameter->role == Role::in_place)
        kinds.insert(kinds.end(),
                     {{"padded_outside", padded_outside}, {"padded_oddly", padded_oddly}});
      for (const auto& [name, make] : kinds) {
        Draft draft = base_;
        draft.set_present(*parameter, true);
        set_spacing(draft, *parameter, make);
        if (make != padded || draft.shape_of(*parameter, 0).size() > 1)
          add(fmt::format("{}:{}", name, parameter->name), std::move(draft));
      }
    }
    add("padded", each_tensor(base_, {padded, padded_outside}));
    add("transposed", each_tensor(base_, {transposed}));
    // What a hook writes into a broadcast view would not stay as it is.
    if (!base_.hooks->has_customize) add("broadcast", each_tensor(base_, {broadcast}));
  }

  void add_optionals() {
    std::vector<const Parameter*> optionals = base_.tensor_parameters();
    std::erase_if(optionals,
                  [](const Parameter* each) { return !each->optional || each->is_unused; });
    const std::size_t count = optionals.size();
    std::vector<uint64_t> subsets{0, (uint64_t{1} << count) - 1};
    for (std::size_t i = 0; i < count; ++i)
      subsets.insert(subsets.end(), {uint64_t{1} << i, subsets[1] ^ (uint64_t{1} << i)});
    for (const uint64_t subset : subsets) {
      Draft draft = base_;
      std::vector<std::string> names;
      for (std::size_t i = 0; i < count; ++i) {
        draft.set_present(*optionals[i], (subset >> i & 1) != 0);
        if (draft.has(optionals[i]->name)) names.push_back(optionals[i]->name);
      }
      add(names.empty() ? "with:nothing" : fmt::format("with:{}", fmt::join(names, "+")),
          std::move(draft));
    }
  }

  void add_dtypes() {
    for (const Parameter* parameter : base_.tensor_parameters()) {
      for (const DType dtype : base_.dtypes_of(*parameter)) {
        Draft draft = base_;
        draft.set_dtype(*parameter, dtype);
        add(fmt::format("{}:{}", dtype, parameter->name), std::move(draft));
      }
    }
  }

  void add_values() {
    for (const Signature::Entry& entry : spec_.signature(base_.api).entries) {
      const Parameter& parameter = spec_.parameter(entry.parameter);
      std::vector<Literal> values = parameter.tried_values;
      if (!parameter.holds_tensors() && (parameter.optional || entry.optional))
        values.emplace_back();
      for (const Literal& value : values)
        add(fmt::format("{}={}", parameter.name, label_of(value)),
            with_variant(base_, {.attributes = {{parameter.name, value}}}));
    }
    if (!spec_.states_values) return;
    Variant full_ranges;
    for (const Parameter* parameter : base_.tensor_parameters())
      full_ranges.ranges[parameter->name] = parameter->range;
    add("full_ranges", with_variant(base_, full_ranges));
    add_magnitudes();
  }

  // Far outside float16's range, unless the data or the arithmetic is float16.
  void add_magnitudes() {
    const auto bound = domain_.bind(base_.to_case());
    if (!bound) return;
    const bool narrow =
        std::ranges::count(bound->call.tensors, DType::float16, &Tensor::dtype) > 0 ||
        bound->call.compute.largest > 0;
    for (const auto& [label, wide_power, narrow_power] :
         {std::tuple{"tiny", -70, -10}, {"small", -12, -5}, {"large", 18, 4}, {"vast", 70, 7}}) {
      const double size = std::ldexp(1, narrow ? narrow_power : wide_power);
      Variant scaled;
      for (const Parameter& parameter : spec_.parameters) {
        const Tensor* tensor =
            parameter.any_magnitude ? bound->call.tensor(parameter.name) : nullptr;
        if (tensor != nullptr && is_float(tensor->dtype))
          scaled.ranges[parameter.name] = {-size, size};
      }
      add(label, with_variant(base_, scaled));
    }
  }

  void add_procedures() {
    using enum Procedure;
    const auto any = [&](auto test) { return std::ranges::any_of(spec_.parameters, test); };
    std::vector procedures{other_data, other_addresses, late_data, queued_data, reused_executor};
    if (any([](const Parameter& each) { return each.role == Role::in_place; }))
      procedures.push_back(carried_state);
    if (any([](const Parameter& each) { return !each.dtype_like.empty() && !each.dtypes.empty(); }))
      procedures.push_back(other_dtypes);
    if (any([](const Parameter& each) { return each.tried_values.size() > 1; }))
      procedures.push_back(other_attributes);
    if (base_.hooks->may_autotune) procedures.push_back(other_configs);
    if (base_.hooks->may_capture) procedures.push_back(graph_replay);
    procedures.push_back(repeated);
    const Draft full = with_all_optionals();
    for (const Procedure procedure : procedures) {
      if (base_.api == Api::aclnn || !needs_two_phases(procedure))
        add(fmt::to_string(procedure), with_procedure(full, procedure));
      if (procedure == other_data && full.has_given_shapes() &&
          !any([](const Parameter& each) { return each.holds_tensors() && !each.keeps_values; }))
        made_.back().skip_reason = "other values than the example's might be illegal";
    }
    varies_ = Varies::layouts;
    add("other_strides",
        with_procedure(each_tensor(full, {padded, padded_outside, offset}), other_strides));
  }

  const Draft& base_;
  const OpSpec& spec_;
  const Domain& domain_;
  Varies varies_ = Varies::sizes;  // of those that are added next
  Candidates made_;
};

}  // namespace

Draft with_variant(Draft draft, const Variant& variant) {
  draft.apply(variant);
  return draft;
}

std::set<Varies> varied_by(const Variant& variant) {
  std::set<Varies> kinds;
  if (!variant.sizes.empty()) kinds.insert(Varies::sizes);
  if (!variant.dtypes.empty()) kinds.insert(Varies::dtypes);
  for (const std::string& part : split_list(variant.patterns, "+")) {
    if (part.starts_with("huge") || part == learning::kPaddedRows) {
      kinds.insert(Varies::layouts);
    } else if (part != learning::kDrawn && !find_dtype(part)) {
      kinds.insert(Varies::values);
    }
  }
  if (kinds.empty() || !variant.attributes.empty()) kinds.insert(Varies::values);
  return kinds;
}

Draft with_procedure(Draft draft, Procedure procedure) {
  draft.rest.procedure = procedure;
  return draft;
}

Candidates standard_candidates(const Draft& base, const Domain& domain) {
  return LegalEdits(base, domain).standard();
}

Candidates width_candidates(const Draft& base, const Domain& domain) {
  return LegalEdits(base, domain).widths();
}

// Every other block that the base names moves to beyond 2^31, and then 2^32, elements.
Candidates huge_candidates(const Draft& base, const Domain& domain) {
  Candidates made;
  const auto bound = domain.bind(base.to_case());
  for (const Parameter* pool : base.tensor_parameters()) {
    if (!bound || pool->indexed_by.empty() || !base.has(pool->name) || !base.has(pool->indexed_by))
      continue;
    const Dims shape = base.shape_of(*pool, 0);
    const int64_t per_block =
        pool->indexed_within.empty() ? 1 : base.sizes.at(pool->indexed_within);
    for (const int bits : {31, 32}) {
      const int64_t shift = (int64_t{1} << bits) / (element_count(shape) / shape.front()) + 1;
      Dims blocks = integers_of(*bound->call.tensor(pool->indexed_by));
      for (std::size_t i = 0; i < blocks.size(); i += 2) blocks[i] += shift * per_block;
      Draft draft = with_procedure(base, Procedure::sparse);
      draft.sizes[pool->axes.front()] += shift;
      draft.attributes[pool->indexed_by] = blocks;
      made.push_back({fmt::format("huge{}:{}", bits, pool->name), std::move(draft)});
    }
  }
  return made;
}

}  // namespace opgate
