#include "engine/probes/probes.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/cases/target_cells.h"
#include "engine/run/arena.h"
#include "engine/probes/candidates.h"

namespace opgate {
namespace {

// A base's widths are halved until its tensors fit here.
constexpr int64_t kBaseBytes = int64_t{3} << 20;
// A probe can grow this large only by being fitted to a library's sizes.
constexpr int64_t kProbeBytes = int64_t{256} << 20;
// For a tensor without named axes.
constexpr int64_t kLastDim = 67;
constexpr int64_t kOtherDims = 3;

// What decides a call, whichever case it came from.
std::string identity(const CaseRow& row) {
  std::string text;
  for (const auto& [column, cell] : row.cells) {
    if (column != "testcase_name" && column != "data_key")
      text += fmt::format("{}={}\n", column, cell);
  }
  return text;
}

// The case's call with dense tensors and telling data, and no cell that does not bear on it.
Draft plain_draft(const CaseRow& row, const BoundCase& bound, const CaseSettings& settings) {
  Draft draft(row, bound, settings.api);
  std::set<std::string_view> kept{"testcase_name", "api_name",           "compute_dtype",
                                  "scalar_dtypes", "scalar_data_ranges", "soc_series",
                                  "golden_api"};
  // Under strict a probe has its own bound, and a case's tolerances suit only that case's data.
  if (settings.standard != Standard::strict)
    kept.insert({"precision_tolerances", "absolute_precision", "output_tensor_indexes"});
  // A user's operator has its roles from the case, and may need the case's ranges to be legal.
  const bool is_built_in = draft.spec->is_built_in;
  if (!is_built_in)
    kept.insert({"output_tensor_indexes", "output_inplace_indexes", "inplace_input_indexes",
                 "precision_tolerances", "absolute_precision"});
  kept.insert({"attributes1", "markers"});
  kept.insert(kTargetColumns.begin(), kTargetColumns.end());
  std::erase_if(draft.other_cells.cells,
                [&](const auto& cell) { return !kept.contains(cell.first); });
  draft.other_cells.cells["data_key"] = row.data_key();

  const auto& hints = draft.spec->probes.ranges;
  for (auto& [name, members] : draft.tensors) {
    for (DraftTensor& member : members) {
      member.spacing = {};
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
Draft small_draft(Draft draft, const Fitter& fitter) {
  fitter.fit_arguments(draft);
  if (draft.spec->is_built_in)
    fitter.attempt(draft, [](Draft& each) {
      each.forget_spelled_data();
      shorten_unnamed_axes(each);
    });
  for (const Variant& base : draft.spec->probes.bases) {
    const auto resize = [&](Draft& each) {
      each.forget_spelled_data();
      each = with_variant(each, base);
      fitter.fit_sizes(each);
    };
    if (fitter.attempt(draft, resize)) break;
  }
  for (const Parameter& parameter : draft.spec->parameters) {
    if (!parameter.tried_values.empty())
      fitter.attempt(draft, [&](Draft& each) {
        each.attributes[parameter.name] = parameter.tried_values.front();
      });
  }
  for (AxisSizes before; before != draft.sizes;) {
    before = draft.sizes;
    const auto bound = fitter.bind(draft.row());
    if (bound && bound->call.bytes() > kBaseBytes) fitter.attempt(draft, halve_widths);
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
std::optional<Probe> to_probe(const Candidate& candidate, const Fitter& fitter) {
  Draft draft = candidate.draft;
  const bool negative = draft.other_cells.cells.contains("expected_status");
  const OperatorSupport& support = fitter.support(*draft.spec);
  if (!negative && !support.sizes.empty())
    fitter.attempt(draft, [&](Draft& each) { fitter.fit_sizes(each); });
  Probe probe{draft.row(), candidate.skip_reason};
  const auto bound = fitter.bind(probe.row, /*any_size=*/true);
  if (!bound) return {};
  if (bound->call.bytes() > fitter.settings().byte_limit)
    probe.skip_reason = "the probe's tensors take more than --limit";
  if (const auto reason = support.excludes(*bound)) probe.skip_reason = *reason;
  if (probe.skip_reason.empty() && touched_bytes(bound->call) > kProbeBytes)
    probe.skip_reason = fmt::format("at the supported sizes the probe would take more than {} MiB",
                                    kProbeBytes >> 20);
  return probe;
}

}  // namespace

std::vector<Probe> Prober::derive(const CaseRow& row, const BoundCase& bound,
                                  const ProbeKinds& kinds) {
  const Draft base = small_draft(plain_draft(row, bound, fitter_.settings()), fitter_);
  if (!seen_.insert("base " + identity(base.row())).second) return {};

  std::vector<Probe> probes;
  const auto add = [&](const Candidates& candidates) {
    for (const Candidate& candidate : candidates) {
      if (!seen_.insert("candidate " + identity(candidate.draft.row())).second) continue;
      auto probe = to_probe(candidate, fitter_);
      if (!probe || !seen_.insert(identity(probe->row)).second) continue;
      probe->row.cells["testcase_name"] =
          fmt::format("{}{}{}", row.name(), kProbeMark, candidate.label);
      probes.push_back(std::move(*probe));
    }
  };
  if (kinds.contains(ProbeKind::standard)) {
    add(standard_candidates(base, fitter_));
    if (seen_.insert("widths " + identity(without_widths(base).row())).second)
      add(width_candidates(base, fitter_));
  }
  // No other operator has promised to refuse anything, or has a golden that streams.
  if (!base.spec->is_built_in) return probes;
  if (kinds.contains(ProbeKind::huge)) add(huge_candidates(base, fitter_));
  if (kinds.contains(ProbeKind::invalid)) add(invalid_candidates(base, fitter_));
  return probes;
}

}  // namespace opgate
