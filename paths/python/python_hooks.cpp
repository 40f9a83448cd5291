#include "paths/python/python_hooks.h"

#include <algorithm>

#include "engine/cases/goldens.h"
#include "engine/cases/reference_cache.h"
#include "engine/run/judge.h"
#include "paths/python/arguments.h"
#include "paths/python/lessons.h"

namespace opgate {
namespace {

template <class Element>
std::vector<Element> elements_of(const std::optional<HostTensor>& tensor) {
  if (!tensor) return {};
  const Layout layout{.shape = tensor->shape, .strides = tensor->strides};
  const DType dtype = known_dtype(tensor->dtype);
  if (element_bytes(dtype) != sizeof(Element))
    throw std::logic_error("an array of the golden is of " + tensor->dtype);
  std::vector<Element> elements(layout.elements());
  if (!elements.empty())
    gather(layout, dtype, {0, layout.elements()}, tensor->data, elements.data());
  return elements;
}

Reference reference_of(const GoldenResults& results) try {
  Reference reference{.returned = results.returned,
                      .warnings = results.warnings,
                      .is_callee = results.is_callee,
                      .knows_case = results.knows_case,
                      .is_degenerate = results.is_degenerate};
  for (const GoldenOutput& output : results.outputs) {
    reference.outputs.push_back(
        {.dtype = known_dtype(output.dtype),
         .shape = output.shape,
         .values = elements_of<double>(output.values),
         .magnitudes = elements_of<double>(output.magnitudes),
         .others = elements_of<double>(output.others),
         .exact = elements_of<uint64_t>(output.exact),
         .condition = output.is_exempt ? Condition::exempt : Condition::normal});
    for (const std::string& name : output.other_dtypes)
      reference.outputs.back().other_dtypes.push_back(known_dtype(name));
  }
  if (!results.ensemble) return reference;
  reference.judge = [ensemble = results.ensemble](const std::vector<Actual>& actuals) {
    LentTensors copies;
    std::vector<TensorView> views;
    views.reserve(actuals.size());
    for (const auto& [shape, data] : actuals)
      views.push_back(
          copies.lend({.dtype = data->dtype(), .layout = Layout::dense(shape), .data = data}));
    return ensemble->judge(views);
  };
  return reference;
} catch (const std::invalid_argument& error) {
  throw HookError("GOLDEN_FAILURE", fmt::format("{}, as the golden gave", error.what()));
}

void take_review(Comparison& comparison, const Criteria& criteria, const Review& review) {
  if (const auto* arrays = std::get_if<HookArrays>(&review))
    comparison = compare_with_values(comparison.label, copy_of(arrays->result),
                                     arrays->golden.shape, elements_of<double>(arrays->golden),
                                     elements_of<double>(arrays->magnitudes), criteria);
  if (const auto* verdict = std::get_if<HookVerdict>(&review))
    comparison = {.label = comparison.label,
                  .criteria = criteria,
                  .verdict = verdict->passed ? Verdict::pass : Verdict::fail,
                  .reason = verdict->reason,
                  .check = verdict->passed ? "" : "values",
                  .judged = comparison.judged,
                  .errors = std::ssize(verdict->indices),
                  .max_absolute_error = comparison.max_absolute_error,
                  .max_relative_error = comparison.max_relative_error,
                  .first_indices = verdict->indices,
                  .figures = verdict->figures};
}

class PythonHooks {
 public:
  explicit PythonHooks(Python& python) : python_(python) {}

  void customize(Call& call) const {
    LentCall lent(call);
    const auto changed = python_.customize(lent.call);
    for (Argument& argument : call.arguments) {
      if (!changed.contains(argument.label)) continue;
      const std::span<Scalar> scalars = scalars_of(argument.value);
      for (std::size_t i = 0; i < scalars.size(); ++i)
        scalars[i].value = changed.at(argument.label).at(i);
    }
    lent.take_back(call);
  }

  std::shared_ptr<const Reference> reference(const Call& call) {
    return cache_.get(call, [&] { return reference_of(python_.golden(LentCall(call).call)); });
  }

  void review(const BoundCase& bound, const std::vector<Actual>& actuals,
              std::vector<Comparison>& results) {
    const Hooks& hooks = *bound.hooks;
    if (!hooks.has_compare && !hooks.has_pre_compare &&
        std::ranges::count(bound.criteria, Standard::cross_check, &Criteria::standard) == 0)
      return;
    if (std::ranges::count(results, "type", &Comparison::check) > 0) return;

    LentCall lent(bound.call);
    std::vector<std::vector<double>> goldens = golden_values(bound);
    std::vector<ReviewedOutput> outputs;
    for (std::size_t i = 0; i < actuals.size(); ++i) {
      const Tensor& tensor = bound.call[bound.call.outputs[i]];
      // A plugin whose golden does not give it has no hook that expects it.
      if (tensor.is_unlisted && !hooks.golden_source.empty() &&
          reference(bound.call)->outputs.at(i).condition == Condition::exempt)
        continue;
      const Layout layout = Layout::dense(tensor.layout.shape);
      const DType wide = is_complex(tensor.dtype) ? DType::complex128 : DType::float64;
      outputs.push_back({i,
                         lent.copies.lend({.label = tensor.label,
                                           .dtype = tensor.dtype,
                                           .layout = layout,
                                           .data = actuals[i].data}),
                         view_of({.dtype = wide, .layout = layout}, goldens[i].data()),
                         bound.criteria[i].standard == Standard::cross_check});
    }
    const std::vector<Review> reviews = python_.review(lent.call, outputs);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      take_review(results[outputs[i].index], bound.criteria[outputs[i].index], reviews.at(i));
  }

 private:
  Python& python_;
  ReferenceCache cache_;
};

}  // namespace

std::function<void(Hooks&)> hooks_in(Python& python) {
  return [link = std::make_shared<PythonHooks>(python),
          oracle = oracle_of(std::bind_front(&Python::answer, &python))](Hooks& hooks) {
    hooks.poison_unread = [oracle](Call& call) { oracle(call, learning::Question::unread); };
    if (hooks.has_customize) hooks.customize = std::bind_front(&PythonHooks::customize, link);
    hooks.reference = std::bind_front(&PythonHooks::reference, link);
    hooks.review = std::bind_front(&PythonHooks::review, link);
  };
}

}  // namespace opgate
