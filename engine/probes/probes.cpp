#include "engine/probes/probes.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/probes/candidates.h"
#include "engine/run/arena.h"

namespace opgate {
namespace {

// A base's widths are halved until its tensors fit here.
constexpr int64_t kBaseBytes = int64_t{3} << 20;
// A probe can grow this large only by being fitted to a library's sizes.
constexpr int64_t kProbeBytes = int64_t{256} << 20;
// For a tensor without named axes.
constexpr int64_t kLastDim = 67;
constexpr int64_t kOtherDims = 3;

// Notes the call, whichever case it came from.
bool is_new(Case test, std::set<Message>& seen) {
  test.name = test.own_data_key = test.place = "";
  return seen.insert(encode(test)).second;
}

// The case's call with dense tensors and telling data, and nothing that does not bear on it.
Draft plain_draft(const Case& test, const BoundCase& bound, const CaseSettings& settings) {
  Draft draft(test, bound, settings.api);
  Case& rest = draft.rest;
  rest.own_data_key = test.data_key();
  rest.procedure = Procedure::plain;
  rest.dump_name.clear();
  // A user's operator has its roles from the case, and may need the case's ranges to be legal.
  const bool is_built_in = draft.spec->is_built_in;
  if (is_built_in) rest.in_place_indexes.clear();
  // Under strict a probe has its own bound, and a case's tolerances suit only that case's data.
  if (is_built_in && settings.standard == Standard::strict) {
    rest.relative_tolerances.clear();
    rest.absolute_tolerances.clear();
    rest.output_slots.clear();
  }
  const auto& hints = draft.spec->probes.ranges;
  for (auto& [name, members] : draft.tensors) {
    for (DraftTensor& member : members) {
      // A kernel may need the layout that its caller has given.
      if (!member.given && !draft.spec->parameter(name).keeps_layout) member.spacing = {};
      if (is_built_in)
        member.range = hints.contains(name) ? hints.at(name) : draft.spec->parameter(name).range;
    }
  }
  return draft;
}

void shorten_unnamed_axes(Draft& draft) {
  for (auto& entry : draft.tensors) {
    for (DraftTensor& member : entry.second) {
      Dims shape = member.shape.value_or(Dims());
      for (int64_t& dim : shape) dim = std::min(dim, &dim == &shape.back() ? kLastDim : kOtherDims);
      if (!shape.empty()) member.shape = shape;
    }
  }
}

void halve_widths(Draft& draft) {
  for (const Axis& axis : draft.spec->axes) {
    if (axis.is_width && draft.sizes.contains(axis.name))
      draft.sizes[axis.name] = std::max(axis.low, draft.sizes[axis.name] / 2);
  }
}

// The plain draft at the smallest useful sizes that are supported; else at the case's own.
Draft small_draft(Draft draft, const Domain& domain) {
  domain.fit_arguments(draft);
  if (draft.spec->is_built_in)
    domain.attempt(draft, [](Draft& each) {
      each.forget_spelled_data();
      shorten_unnamed_axes(each);
    });
  for (const Variant& base : draft.spec->probes.bases) {
    const auto resize = [&](Draft& each) {
      each.forget_spelled_data();
      each = with_variant(each, base);
      domain.fit_sizes(each);
    };
    if (domain.attempt(draft, resize)) break;
  }
  for (const Parameter& parameter : draft.spec->parameters) {
    if (!parameter.tried_values.empty())
      domain.attempt(draft, [&](Draft& each) {
        each.attributes[parameter.name] = parameter.tried_values.front();
      });
  }
  for (AxisSizes before; before != draft.sizes;) {
    before = draft.sizes;
    const auto bound = domain.bind(draft.to_case());
    if (bound && bound->call.bytes() > kBaseBytes) domain.attempt(draft, halve_widths);
  }
  return draft;
}

// All that the width probes take from a base.
Draft without_widths(Draft draft) {
  for (const Axis& axis : draft.spec->axes) {
    if (axis.is_width) draft.sizes[axis.name] = 1;
  }
  for (const Parameter* parameter : draft.tensor_parameters()) draft.set_present(*parameter, true);
  return draft;
}

// Nothing where the edit gave no legal call for this operator.
std::optional<Probe> to_probe(const Candidate& candidate, const Domain& domain) {
  Draft draft = candidate.draft;
  const bool negative = draft.rest.expected_status != 0;
  const OperatorSupport& support = domain.support(*draft.spec);
  if (!negative && !support.sizes.empty())
    domain.attempt(draft, [&](Draft& each) { domain.fit_sizes(each); });
  Probe probe{draft.to_case(), candidate.varies, candidate.skip_reason};
  const auto bound = domain.bind(probe.test, /*any_size=*/true);
  if (!bound) return {};
  if (bound->call.bytes() > domain.settings().byte_limit)
    probe.skip_reason = "the probe's tensors take more than --limit";
  if (const auto reason = domain.why_unsupported(*bound)) probe.skip_reason = *reason;
  if (probe.skip_reason.empty() && touched_bytes(bound->call) > kProbeBytes)
    probe.skip_reason = fmt::format("at the supported sizes the probe would take more than {} MiB",
                                    kProbeBytes >> 20);
  return probe;
}

}  // namespace

std::vector<Probe> derive_probes(const Case& test, const Domain& domain, const ProbeKinds& kinds,
                                 SeenProbes& seen) {
  const auto bound = kinds.empty() || test.expected_status != 0 ? std::nullopt : domain.bind(test);
  if (!bound) return {};
  const Draft plain = plain_draft(test, *bound, domain.settings());
  if (!bound->call.tensors.empty() && plain.has_given_shapes()) is_new(plain.to_case(), seen.calls);
  const Draft base = small_draft(plain, domain);
  if (!is_new(base.to_case(), seen.bases)) return {};

  std::vector<Probe> probes;
  const auto add = [&](const Candidates& candidates) {
    for (const Candidate& candidate : candidates) {
      if (!is_new(candidate.draft.to_case(), seen.candidates)) continue;
      auto probe = to_probe(candidate, domain);
      if (!probe || !is_new(probe->test, seen.calls)) continue;
      probe->test.name = test.name + kProbeMark + candidate.label;
      probes.push_back(std::move(*probe));
    }
  };
  if (kinds.contains(ProbeKind::standard)) {
    add(standard_candidates(base, domain));
    if (is_new(without_widths(base).to_case(), seen.widths)) add(width_candidates(base, domain));
  }
  // No other operator has promised to refuse anything, or has a golden that streams.
  if (!base.spec->is_built_in) return probes;
  if (kinds.contains(ProbeKind::huge)) add(huge_candidates(base, domain));
  if (kinds.contains(ProbeKind::invalid)) add(invalid_candidates(base, domain));
  return probes;
}

}  // namespace opgate
