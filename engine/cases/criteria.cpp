#include "engine/cases/criteria.h"

#include <algorithm>
#include <cfloat>

#include "golden/comparator/ttk_rule.h"
#include "formats/cases/columns.h"
#include "formats/cases/decimal_commas.h"

namespace opgate {
namespace {

constexpr const char* kBadTolerance = "PARAM_TYPE_MISMATCH";

// A list of outputs is one slot of the tolerance columns.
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

void override_number(const Column& column, const Literal& entry, double Tolerance::* field,
                     Criteria& criteria, std::vector<std::string>& warnings) {
  if (entry.is_none()) return;
  const bool is_fraction = field == &Tolerance::miss_fraction;
  const double number = entry.number().value_or(-1);
  const bool legal = number >= 0 && number <= (is_fraction ? 1 : FLT_MAX);
  if (!legal) {
    column.refuse(entry,
                  is_fraction ? "the second number is the fraction that may fail, from 0 to 1"
                              : "a tolerance is a finite number that is not negative",
                  kBadTolerance);
  }
  if (!is_ttk(criteria.standard) || ttk_takes(criteria.standard, field)) {
    if (is_fraction && number == 1)
      warnings.emplace_back("precision_tolerances lets every element be not close");
    criteria.tolerance.*field = number;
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

Criteria default_criteria(const OpSpec& spec, const Hooks::Rule& rule, DType dtype,
                          const CaseSettings& settings) {
  Standard standard =
      settings.standard_given ? settings.standard : rule.standard.value_or(settings.standard);
  if (rule.is_quant && settings.standard != Standard::binary)
    return {.standard = Standard::requant,
            .tolerance = {.atol = 1, .miss_fraction = rule.miss_fraction.value_or(0)}};
  if (spec.hooks && spec.hooks->has_compare) standard = Standard::compare_hook;
  // Where no plugin is asked, there is no third party either.
  if (standard == Standard::cross_check && settings.user_specs == nullptr)
    standard = Standard::strict;
  if (standard == Standard::compare_hook) return {.standard = standard};

  Criteria criteria{.standard = standard, .tolerance = spec.tolerance(dtype)};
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

ComputeType read_compute_type(const CaseRow& row, const ComputeType& fallback) {
  const std::string_view name = read_word(row, "compute_dtype");
  if (const auto type = name.empty() ? fallback : find_compute_type(name)) return *type;
  throw InvalidCase(kBadTolerance, "compute_dtype is '{}'; it must be {}", excerpt(name),
                    kComputeDtypes);
}

void read_criteria(const CaseRow& row, const CaseSettings& settings, const Hooks::Rules& rules,
                   BoundCase& bound) {
  bound.criteria.clear();
  refuse_decimal_comma(row, "precision_tolerances");
  refuse_decimal_comma(row, "absolute_precision");
  const Call& call = bound.call;
  const Column relative(row, "precision_tolerances");
  const Column absolute(row, "absolute_precision");
  if (call.has_unknown_results) return;
  const std::vector<std::size_t> members = members_per_output(call);
  const Literal::Tuple pairs =
      relative.expand(members, Column::Entry::tuple, Column::Padding::with_none);
  const Literal::Tuple atols =
      absolute.expand(members, Column::Entry::value, Column::Padding::with_none);

  const auto criteria_for = [&](std::size_t i, DType dtype) {
    Criteria criteria = default_criteria(
        *bound.spec, rules.contains(dtype) ? rules.at(dtype) : Hooks::Rule(), dtype, settings);
    criteria.compute = call.compute;
    if (!pairs[i].is_none()) {
      const auto* pair = pairs[i].tuple();
      if (pair == nullptr || pair->size() != 2)
        relative.refuse(pairs[i], "an entry is (rtol, fraction that may fail)", kBadTolerance);
      override_number(relative, pair->front(), &Tolerance::rtol, criteria, bound.warnings);
      override_number(relative, pair->back(), &Tolerance::miss_fraction, criteria, bound.warnings);
    }
    override_number(absolute, atols[i], &Tolerance::atol, criteria, bound.warnings);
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
