#include "harness/cases/criteria.h"

#include <algorithm>
#include <cfloat>

#include "golden/comparator/ttk_rule.h"
#include "harness/cases/columns.h"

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
    members.push_back(tensors_in(*owner).size());
  }
  return members;
}

ComputeType read_compute_type(const CaseRow& row, const ComputeType& fallback) {
  const std::string_view name = read_word(row, "compute_dtype");
  if (const auto type = name.empty() ? fallback : find_compute_type(name)) return *type;
  throw InvalidCase(kBadTolerance, "compute_dtype is '{}'; it must be {}", excerpt(name),
                    kComputeDtypes);
}

// A spreadsheet that writes 0,5 for a half would otherwise give two outputs 0 and 5.
void refuse_decimal_comma(std::string_view cell) {
  const std::size_t comma = cell.find_first_not_of("0123456789");
  if (comma > 0 && comma < cell.size() - 1 && cell[comma] == ',' &&
      cell.find_first_not_of("0123456789eE+-", comma + 1) == std::string_view::npos)
    throw InvalidCase(
        "CASE_FIELD_AMBIGUOUS",
        "absolute_precision is {}; write a point for a decimal comma, or brackets for two values",
        excerpt(cell));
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

}  // namespace

std::vector<Criteria> read_criteria(const CaseRow& row, const OpSpec& spec, const Call& call,
                                    const CaseSettings& settings,
                                    std::vector<std::string>& warnings) {
  if (!row.cell("absolute_precision").empty()) refuse_decimal_comma(row.cell("absolute_precision"));
  const std::vector<std::size_t> members = members_per_output(call);
  const Column relative(row, "precision_tolerances");
  const Column absolute(row, "absolute_precision");
  const Literal::Tuple pairs =
      relative.expand(members, Column::Entry::tuple, Column::Padding::with_none);
  const Literal::Tuple atols =
      absolute.expand(members, Column::Entry::value, Column::Padding::with_none);
  const ComputeType compute = read_compute_type(row, settings.compute);

  std::vector<Criteria> all;
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    const DType dtype = call[call.outputs[i]].dtype;
    Criteria criteria{.standard = settings.standard, .tolerance = spec.tolerance(dtype)};
    if (is_ttk(settings.standard))
      criteria =
          ttk_criteria(settings.standard, dtype, settings.golden_mode == GoldenMode::promote);
    criteria.compute = compute;
    if (!pairs[i].is_none()) {
      const auto* pair = pairs[i].tuple();
      if (pair == nullptr || pair->size() != 2)
        relative.refuse(pairs[i], "an entry is (rtol, fraction that may fail)", kBadTolerance);
      override_number(relative, pair->front(), &Tolerance::rtol, criteria, warnings);
      override_number(relative, pair->back(), &Tolerance::miss_fraction, criteria, warnings);
    }
    override_number(absolute, atols[i], &Tolerance::atol, criteria, warnings);
    all.push_back(criteria);
  }
  return all;
}

}  // namespace opgate
