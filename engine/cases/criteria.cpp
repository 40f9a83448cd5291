#include "engine/cases/criteria.h"

#include <algorithm>

#include "core/text.h"
#include "golden/comparator/ttk_rule.h"

namespace opgate {
namespace {

// A list of outputs is one slot of a case's tolerances.
std::vector<std::size_t> members_per_output(const Call& call) {
  std::vector<std::size_t> members;
  for (std::size_t i = 0; i < call.outputs.size(); i += members.back()) {
    const auto owner = std::ranges::find_if(call.arguments, [&](const Argument& argument) {
      return std::ranges::count(tensors_in(argument), call.outputs[i]) > 0;
    });
    members.push_back(owner != call.arguments.end() ? tensors_in(*owner).size() : 1);
  }
  return members;
}

void override_number(const std::optional<double>& stated, double Tolerance::* field,
                     Criteria& criteria, std::vector<std::string>& warnings) {
  if (!stated) return;
  const bool is_fraction = field == &Tolerance::miss_fraction;
  if (!is_ttk(criteria.standard) || ttk_takes(criteria.standard, field)) {
    if (is_fraction && stated == 1)
      warnings.emplace_back("precision_tolerances lets every element be not close");
    criteria.tolerance.*field = *stated;
    criteria.stated_by_case = true;
    return;
  }
  const char* name =
      field == &Tolerance::rtol ? "the rtol of precision_tolerances" : "absolute_precision";
  warnings.push_back(
      fmt::format("{} is not acted on by the standard {}",
                  is_fraction ? "the failing fraction of precision_tolerances" : name,
                  name_of(criteria.standard)));
}

Criteria default_criteria(const BoundCase& bound, const ToleranceRule& rule, DType dtype,
                          const CaseSettings& settings) {
  Standard standard =
      settings.standard_given ? settings.standard : rule.standard.value_or(settings.standard);
  if (rule.is_quant && settings.standard != Standard::binary)
    return {.standard = Standard::requant,
            .tolerance = {.atol = 1, .miss_fraction = rule.miss_fraction.value_or(0)}};
  if (bound.hooks->has_compare) standard = Standard::compare_hook;
  // Where no plugin is asked, there is no third party either.
  if (standard == Standard::cross_check && settings.user_specs == nullptr)
    standard = Standard::strict;
  if (standard == Standard::compare_hook) return {.standard = standard};

  Criteria criteria{.standard = standard, .tolerance = bound.spec->tolerance(dtype)};
  if (is_ttk(standard))
    criteria = ttk_criteria(standard, dtype, settings.golden_mode == GoldenMode::promote);
  // A plugin's numbers are for the standard that it names.
  if (rule.standard.value_or(standard) != standard) return criteria;
  Tolerance& tolerance = criteria.tolerance;
  tolerance = {rule.rtol.value_or(tolerance.rtol), rule.atol.value_or(tolerance.atol),
               rule.miss_fraction.value_or(tolerance.miss_fraction)};
  criteria.limit = rule.limit;
  return criteria;
}

}  // namespace

void set_criteria(const Case& test, const CaseSettings& settings, const ToleranceRules& rules,
                  BoundCase& bound) {
  bound.criteria.clear();
  const Call& call = bound.call;
  if (call.has_unknown_results) return;
  const std::vector<std::size_t> members = members_per_output(call);
  const auto relative = share_out("precision_tolerances", test.relative_tolerances, members, true);
  const auto absolute = share_out("absolute_precision", test.absolute_tolerances, members, true);
  const auto criteria_for = [&](std::size_t i, DType dtype) {
    Criteria criteria = default_criteria(
        bound, rules.contains(dtype) ? rules.at(dtype) : ToleranceRule(), dtype, settings);
    criteria.compute = call.compute;
    override_number(relative[i].rtol, &Tolerance::rtol, criteria, bound.warnings);
    override_number(relative[i].miss_fraction, &Tolerance::miss_fraction, criteria, bound.warnings);
    override_number(absolute[i], &Tolerance::atol, criteria, bound.warnings);
    return criteria;
  };
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    bound.criteria.push_back(criteria_for(i, call[call.outputs[i]].dtype));
    if (const auto others = bound.other_dtypes.find(call.outputs[i]);
        others != bound.other_dtypes.end()) {
      for (auto& [dtype, criteria] : others->second) criteria = criteria_for(i, dtype);
    }
  }
}

}  // namespace opgate
