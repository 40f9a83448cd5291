#include "engine/run/ensemble_verdicts.h"

#include <algorithm>
#include <cmath>

#include "engine/cases/hooks.h"

namespace opgate {
namespace {

// Within a float32 kernel's bound, and a last place of the file's dtype.
bool agrees(const Source& stored, const Reference::Output& golden) {
  const std::vector<double> kept = stored.read_as_double({0, std::ssize(golden.values)});
  const double roundoffs = 256 * (part_of(golden.dtype) == DType::float64 ? 0x1p-53 : 0x1p-24);
  const double last_place =
      is_float(stored.dtype()) ? std::ldexp(1, -info(stored.dtype()).fraction_bits) : 0;
  for (std::size_t i = 0; i < kept.size(); ++i) {
    const double value = golden.values[i];
    const double bound = last_place * std::fabs(value) +
                         (golden.magnitudes.empty() ? 0 : roundoffs * golden.magnitudes[i]);
    const bool is_near = std::isfinite(value) ? std::fabs(kept[i] - value) <= bound
                                              : std::isnan(value) && std::isnan(kept[i]);
    if (!is_near && kept[i] != round_to(stored.dtype(), value)) return false;
  }
  return true;
}

// `own` holds the elements that a float32 kernel would not give. It knows more of where they lie,
// but a kernel that rounds more has them everywhere.
void take_verdict(Comparison& own, const Comparison& verdict, const Tensor& tensor) {
  const bool is_failure = verdict.verdict == Verdict::fail;
  if (!is_failure || (verdict.errors > 0 && own.errors > 2 * verdict.errors) || own.errors == 0) {
    own.errors = is_failure ? verdict.errors : 0;
    own.pattern = verdict.pattern;
    own.worst = verdict.worst;
    own.first_indices.clear();
    for (Difference& each : own.worst) {
      // Python has counted the elements of such pairs.
      if (tensor.dtype == DType::float4_e2m1fn_x2) each.index /= 2;
      each.coordinates = coordinates(tensor.layout.shape, each.index);
      own.first_indices.push_back(each.index);
    }
    if (own.errors == 0) own.first_indices.clear();
    own.heat_maps = verdict.heat_maps;
    own.histogram = verdict.histogram;
  }
  own.verdict = verdict.verdict;
  own.reason = verdict.reason;
  own.check = is_failure ? "values" : "";
  own.level = verdict.level;
  own.figures = verdict.figures;
  if (verdict.verdict != Verdict::pass || !verdict.warning.empty()) own.warning = verdict.warning;
}

}  // namespace

bool has_ensemble(const BoundCase& bound) {
  if (!bound.hooks->reference || bound.hooks->golden_source.empty() ||
      bound.golden_source != bound.hooks->golden_source)
    return false;
  const auto reference = bound.hooks->reference(bound.call);
  const TensorList& outputs = bound.call.outputs;
  return reference->judge && reference->outputs.size() == outputs.size() &&
         std::ranges::all_of(bound.stored_goldens, [&](const auto& stored) {
           const Reference::Output& output =
               reference->outputs.at(std::ranges::find(outputs, stored.first) - outputs.begin());
           return std::ssize(output.values) ==
                      as_parts(bound.call[stored.first]).layout.elements() &&
                  agrees(*parts_of(stored.second), output);
         });
}

void take_ensemble_verdicts(const BoundCase& bound, const std::vector<Actual>& actuals,
                            const std::vector<ModelledOutput>& modelled,
                            std::vector<Comparison>& comparisons) {
  const auto waits = [](const Comparison& each) {
    return each.criteria.has_ensemble && each.criteria.standard == Standard::strict &&
           each.verdict == Verdict::pass;
  };
  if (std::ranges::none_of(comparisons, waits)) return;
  for (std::size_t i = 0; i < modelled.size(); ++i) {
    if (waits(comparisons[i]))
      take_verdict(comparisons[i], modelled[i].judge(bound.call, actuals[i]),
                   bound.call[bound.call.outputs[i]]);
  }
  if (!modelled.empty()) return;
  // The ensemble judges all outputs together.
  const bool has_types = std::ranges::count(comparisons, "type", &Comparison::check) == 0;
  const auto verdicts =
      has_types
          ? bound.hooks->reference(bound.call)->judge(actuals)
          : std::vector<std::optional<Comparison>>(
                comparisons.size(),
                Comparison{.verdict = Verdict::undecidable,
                           .reason = "it was not judged, since another output has the wrong type"});
  for (std::size_t i = 0; i < comparisons.size(); ++i) {
    if (const auto& verdict = verdicts.at(i); verdict && waits(comparisons[i]))
      take_verdict(comparisons[i], *verdict, as_parts(bound.call[bound.call.outputs[i]]));
  }
}

}  // namespace opgate
