#include "engine/cases/domain.h"

#include <algorithm>

#include "core/errors.h"
#include "engine/cases/steering.h"

namespace opgate {

Domain::Domain(Registry registry, CaseSettings settings, SupportOf support)
    : registry_(std::move(registry)), settings_(std::move(settings)), support_(std::move(support)) {
  for (const OpSpec& spec : registry_) full_support_[spec.name] = full_support(spec);
}

const OperatorSupport& Domain::support(const OpSpec& spec) const {
  static const OperatorSupport unlimited;
  if (support_) return support_(spec);
  return full_support_.contains(spec.name) ? full_support_.at(spec.name) : unlimited;
}

std::optional<BoundCase> Domain::bind(const Case& test, bool any_size) const {
  CaseSettings settings = settings_;
  if (any_size) settings.byte_limit = int64_t{1} << 50;
  try {
    return bind_case(test, registry_, settings);
  } catch (const InvalidCase&) {
    return {};
  }
}

bool Domain::is_inside(const Draft& draft) const {
  const auto bound = bind(draft.to_case());
  return bound && !why_unsupported(*bound);
}

void Domain::fit_sizes(Draft& draft) const {
  const auto& rules = support(*draft.spec).sizes;
  const auto nearest = [&](const std::string& axis, int64_t size) {
    return rules.contains(axis) ? rules.at(axis).nearest(size) : size;
  };
  const auto holds = [&](const AxisSizes& sizes) {
    return std::ranges::all_of(draft.spec->constraints,
                               [&](const Constraint& each) { return each.holds(sizes); });
  };
  const AxisSizes wanted = draft.sizes;
  for (auto& [axis, size] : draft.sizes) size = nearest(axis, size);

  // An axis that moved takes another along, in the ratio that they had.
  for (const auto& [moved, size] : AxisSizes(draft.sizes)) {
    for (const auto& [other, other_size] : wanted) {
      if (size == wanted.at(moved) || other == moved || holds(draft.sizes)) continue;
      AxisSizes sizes = draft.sizes;
      sizes[other] = nearest(
          other, std::max<int64_t>(1, other_size * size / std::max<int64_t>(wanted.at(moved), 1)));
      if (holds(sizes)) draft.sizes = sizes;
    }
  }
  draft.sizes = steered(draft.sizes, draft.spec->constraints, draft.spec->axes);
}

Draft Domain::with_spelled_indices(Draft draft) const {
  const auto bound = bind(draft.to_case());
  for (const Parameter* parameter : draft.tensor_parameters()) {
    if (bound && parameter->kind == Kind::tensor && parameter->is_index &&
        draft.has(parameter->name))
      draft.attributes[parameter->name] = integers_of(*bound->call.tensor(parameter->name));
  }
  return draft;
}

void Domain::fit_arguments(Draft& draft) const {
  const OperatorSupport& own = support(*draft.spec);
  for (const Parameter& parameter : draft.spec->parameters) {
    const std::string& name = parameter.name;
    if (own.values.contains(name)) draft.attributes[name] = own.values.at(name).front();
    if (!draft.tensors.contains(name)) continue;
    if (own.present.contains(name)) draft.set_present(parameter, own.present.at(name));
    if (draft.has(name) && own.dtypes.contains(name) &&
        std::ranges::count(own.dtypes.at(name), draft.tensors.at(name).front().dtype) == 0)
      draft.set_dtype(parameter, own.dtypes.at(name).front());
  }
}

}  // namespace opgate
