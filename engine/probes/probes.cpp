#include "engine/probes/probes.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.h"
#include "engine/cases/hooks.h"
#include "engine/learning/learnt_spec.h"
#include "engine/learning/shapes.h"
#include "engine/probes/candidates.h"
#include "engine/probes/spacings.h"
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
  test.learnt = nullptr;
  return seen.insert(encode(test)).second;
}

// The case's call with dense tensors and telling data, and nothing that does not bear on it.
Draft plain_draft(const Case& test, const BoundCase& bound, const CaseSettings& settings) {
  Draft draft(test, bound, settings.api);
  Case& rest = draft.rest;
  rest.own_data_key = test.data_key();
  rest.procedure = Procedure::plain;
  rest.dump_name.clear();
  const OpSpec& spec = *draft.spec;
  if (spec.states_arguments) rest.in_place_indexes.clear();
  // Under strict a probe has its own bound, and a case's tolerances suit only that case's data.
  if ((spec.states_values || spec.draw) && settings.standard == Standard::strict) {
    rest.relative_tolerances.clear();
    rest.absolute_tolerances.clear();
    if (spec.states_arguments) rest.output_slots.clear();
  }
  const auto& hints = draft.spec->probes.ranges;
  for (auto& [name, members] : draft.tensors) {
    for (DraftTensor& member : members) {
      // A kernel may need the layout that its caller has given.
      if (!member.given && !spec.parameter(name).keeps_layout && !spec.probes.keep_layouts)
        member.spacing = {};
      if (spec.states_values)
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
  if (draft.spec->states_values)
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
  if (std::ranges::count(split_list(draft.rest.patterns, "+"), learning::kPaddedRows) > 0) {
    for (const Parameter* parameter : draft.tensor_parameters())
      domain.attempt(
          draft, [&](Draft& each) { spacings::set_spacing(each, *parameter, spacings::padded); });
  }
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

// Nothing if the case is no legal call.
std::optional<Draft> base_of(const Case& test, const Domain& domain, SeenProbes& seen) {
  const auto bound = test.expected_status != 0 ? std::nullopt : domain.bind(test);
  if (!bound) return {};
  const Draft plain = plain_draft(test, *bound, domain.settings());
  if (!bound->call.tensors.empty() && plain.has_given_shapes()) is_new(plain.to_case(), seen.calls);
  return small_draft(plain, domain);
}

void add_new(const Case& test, const Candidates& candidates, const Domain& domain, SeenProbes& seen,
             std::vector<Probe>& probes) {
  for (const Candidate& candidate : candidates) {
    if (!is_new(candidate.draft.to_case(), seen.candidates)) continue;
    auto probe = to_probe(candidate, domain);
    if (!probe || !is_new(probe->test, seen.calls)) continue;
    probe->test.name = test.name + kProbeMark + candidate.label;
    probes.push_back(std::move(*probe));
  }
}

// Cases that differ only in their sizes, data and numbers teach the same.
Case outline_of(Case test) {
  for (Slot& slot : test.slots) {
    for (CaseTensor& tensor : slot.members)
      tensor = {
          tensor.dtype, Layout::dense(Dims(tensor.layout.shape.size(), 1)), {}, tensor.format};
  }
  for (auto& attribute : test.attributes) {
    if (std::ranges::all_of(attribute.second.items(), [](const Literal& each) {
          return each.number() || each.tuple() != nullptr;
        }))
      attribute.second = 0;
  }
  test.procedure = Procedure::plain;
  return test;
}

Probe skipped_probe(Case test, std::string_view label, std::string reason) {
  test.own_data_key = test.data_key();
  test.name += fmt::format("{}{}", kProbeMark, label);
  return {std::move(test), {}, std::move(reason)};
}

void add_learnt(Case test, const Domain& domain, const ProbeKinds& kinds, SeenProbes& seen,
                std::vector<Probe>& probes) {
  const SpecSource* source = domain.settings().user_specs;
  if (source == nullptr ||
      (!kinds.contains(ProbeKind::standard) && !kinds.contains(ProbeKind::huge)) ||
      !is_new(outline_of(test), seen.lessons))
    return;
  const Case given = test;
  test.learnt = source->learn(test);
  if (!test.learnt) return;
  const auto model = decode<learning::Model>(*test.learnt);
  if (!model.obstacle.empty())
    probes.push_back(skipped_probe(given, learning::kDrawn,
                                   "no other sizes or values were tried, since " + model.obstacle));
  if (model.obstacle.empty())
    std::ranges::move(learnt_probes(test, model, domain, kinds, /*with_layouts=*/false, seen),
                      std::back_inserter(probes));
}

}  // namespace

std::set<std::string> Probe::words() const {
  std::set<std::string> found;
  for (const Varies each : varies) found.emplace(kVariedNames.at(static_cast<std::size_t>(each)));
  if (test.learnt) found.emplace(learning::kDrawn);
  for (const std::string& part : split_list(test.name.substr(test.name.rfind(kProbeMark) + 1), "+"))
    found.insert({part, part.substr(0, part.find_first_of(":="))});
  return found;
}

std::vector<Probe> derive_probes(const Case& test, const Domain& domain, const ProbeKinds& kinds,
                                 SeenProbes& seen) {
  const auto base = kinds.empty() ? std::nullopt : base_of(test, domain, seen);
  if (!base || !is_new(base->to_case(), seen.bases)) return {};
  std::vector<Probe> probes;
  const auto add = [&](const Candidates& candidates) {
    add_new(test, candidates, domain, seen, probes);
  };
  if (kinds.contains(ProbeKind::standard)) {
    add(standard_candidates(*base, domain));
    if (is_new(without_widths(*base).to_case(), seen.widths)) add(width_candidates(*base, domain));
  }
  if (!base->spec->states_values) add_learnt(test, domain, kinds, seen, probes);
  if (kinds.contains(ProbeKind::huge)) add(huge_candidates(*base, domain));
  if (kinds.contains(ProbeKind::invalid)) {
    const Candidates invalid = invalid_candidates(*base, domain);
    if (invalid.empty())
      probes.push_back(
          skipped_probe(test, "invalid", "no rule is declared that a call could break"));
    add(invalid);
  }
  return probes;
}

std::vector<Probe> learnt_probes(const Case& example, const learning::Model& model,
                                 const Domain& domain, const ProbeKinds& kinds, bool with_layouts,
                                 SeenProbes& seen) {
  const auto base = base_of(example, domain, seen);
  if (!base) return {};
  Candidates candidates = standard_candidates(*base, domain);
  std::erase_if(candidates, [&](const Candidate& each) {
    const auto departure = each.draft.rest.patterns.empty()
                               ? std::nullopt
                               : learning::departure_named(model, each.label);
    if (!departure) return !with_layouts || !each.draft.rest.patterns.empty();
    const bool is_long = std::ranges::any_of(
        departure->sizes, [](const auto& size) { return size.second >= learning::kLongSize; });
    if (departure->reach_bits.empty())
      return !kinds.contains(is_long ? ProbeKind::huge : ProbeKind::standard);
    // Only Python can move a tensor's rows apart.
    const auto bound = domain.bind(each.draft.to_case());
    return !kinds.contains(ProbeKind::huge) || !bound ||
           (base->api == Api::aclnn &&
            std::ranges::any_of(bound->call.tensors,
                                [](const Tensor& tensor) { return tensor.reach.row_stride > 0; }));
  });
  std::vector<Probe> probes;
  add_new(example, candidates, domain, seen, probes);
  return probes;
}

std::optional<Probe> learnt_probe(const Case& example, const learning::Model& model,
                                  const learning::Departure& departure, const Domain& domain) {
  SeenProbes seen;
  const auto base = base_of(example, domain, seen);
  const Variant variant = learning::variant_of(model, departure);
  auto probe =
      base ? to_probe({variant.name, with_variant(*base, variant), "", varied_by(variant)}, domain)
           : std::nullopt;
  if (probe) probe->test.name = example.name + kProbeMark + variant.name;
  return probe;
}

}  // namespace opgate
