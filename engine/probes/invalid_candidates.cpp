// Calls that break exactly one documented rule. Libraries differ in their statuses, so any refusal
// will do.
#include <fmt/format.h>

#include <algorithm>

#include "core/status.h"
#include "engine/probes/candidates.h"

namespace opgate {
namespace {

// An axis with a higher limit has none worth crossing.
constexpr int64_t kCrossableLimit = 4096;

void add_broken_tensor(Candidates& made, const Draft& base, const Parameter& parameter) {
  if (parameter.is_unused || (!base.has(parameter.name) && !parameter.optional)) return;
  const auto edit = [&](const std::string& what, const auto& change) {
    Draft draft = base;
    draft.set_present(parameter, true);
    DraftTensor& tensor = draft.tensors.at(parameter.name).front();
    Dims shape = draft.shape_of(parameter, 0);
    change(tensor, shape);
    if (element_count(shape) != element_count(draft.shape_of(parameter, 0)))
      draft.attributes.erase(parameter.name);
    tensor.shape = shape;
    made.push_back({fmt::format("{}:{}", what, parameter.name), std::move(draft)});
  };
  // Of a user's operator, only a C function with a declared tensor has promised to check for null.
  if (!parameter.optional &&
      (base.spec->states_arguments ||
       (base.api == Api::aclnn && std::ranges::count(parameter.axes, "...") == 0))) {
    made.push_back({"null:" + parameter.name, base});
    made.back().draft.set_present(parameter, false);
  }
  const std::vector<DType> legal = base.dtypes_of(parameter);
  using enum DType;
  for (const DType wrong :
       parameter.is_index ? std::vector{int32, int64} : std::vector{bfloat16, float32, float64}) {
    if (!legal.empty() && std::ranges::count(legal, wrong) == 0)
      edit(fmt::to_string(wrong),
           [&](DraftTensor& tensor, Dims& /*shape*/) { tensor.dtype = wrong; });
  }
  if (std::ranges::count(parameter.axes, "...") > 0) return;
  edit("rank", [](DraftTensor& /*tensor*/, Dims& shape) { shape.push_back(1); });
  for (std::size_t axis = 0; axis < base.axes_of(parameter).size(); ++axis) {
    const std::string& name = base.axes_of(parameter)[axis];
    const auto shares_it = [&](const Parameter* other) {
      return other != &parameter && base.has(other->name) &&
             std::ranges::count(base.axes_of(*other), name) > 0;
    };
    // Larger, so that a library which takes the call stays inside this tensor.
    if (std::ranges::any_of(base.tensor_parameters(), shares_it))
      edit(name + "+1", [&](DraftTensor& /*tensor*/, Dims& shape) { ++shape[axis]; });
  }
}

}  // namespace

Candidates invalid_candidates(const Draft& base, const Domain& domain) {
  const OpSpec& spec = *base.spec;
  // So that they stay legal whatever else is broken.
  const Draft fixed = domain.with_spelled_indices(base);
  Candidates made;
  for (const Parameter* parameter : base.tensor_parameters())
    add_broken_tensor(made, fixed, *parameter);
  for (const Axis& axis : spec.axes) {
    if (axis.low == axis.high && !spec.states_arguments) continue;
    if (axis.high > kCrossableLimit || !base.sizes.contains(axis.name)) continue;
    // The last of these keeps most rules that ask for a multiple.
    for (const int64_t size : {axis.low - 1, axis.high + 1, axis.high + base.sizes.at(axis.name)}) {
      Draft draft = fixed;
      draft.sizes[axis.name] = size;
      made.push_back({fmt::format("{}={}", axis.name, size), std::move(draft)});
    }
  }
  for (const Variant& variant : spec.probes.invalid) {
    made.push_back({variant.name, with_variant(base, variant)});
    // Data can be checked only by the queued work.
    if (!variant.refused_under.empty()) made.back().draft.rest.expected_status = kAnyRefusal;
    const auto extension =
        std::ranges::find(spec.extensions, variant.refused_under, &Extension::name);
    if (extension != spec.extensions.end() &&
        !domain.support(spec).extensions.contains(extension->name))
      made.back().skip_reason = outside_contract(*extension);
  }
  // An edit may only have given another form of the call, as where shapes broadcast.
  std::erase_if(made, [&](Candidate each) {
    each.draft.rest.expected_status = 0;
    return domain.bind(each.draft.to_case()).has_value();
  });
  if (base.api == Api::aclnn && (spec.states_arguments || !made.empty()))
    made.push_back({"short_workspace", with_procedure(base, Procedure::short_workspace)});
  for (Candidate& candidate : made) {
    candidate.label = "invalid:" + candidate.label;
    if (candidate.draft.rest.expected_status == 0) candidate.draft.rest.expected_status = kRejected;
  }
  return made;
}

}  // namespace opgate
