#include "paths/python/lessons.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "engine/learning/learner.h"
#include "engine/learning/profile.h"
#include "paths/python/arguments.h"

namespace opgate {
namespace {

learning::TensorModel sample_of(const Tensor& tensor) {
  learning::TensorModel sample{.name = tensor.name,
                               .role = tensor.role,
                               .dtype = tensor.dtype,
                               .shape = tensor.layout.shape};
  if (is_complex(tensor.dtype) || tensor.is_unlisted) return sample;
  sample.corner = learning::corner_of(sample.shape);
  const Layout corner{.shape = sample.corner, .strides = row_major_strides(sample.shape)};
  corner.for_each_run({0, corner.elements()}, [&](int64_t first, Interval run) {
    std::ranges::copy(tensor.data->read_as_double({first, run.count}),
                      std::back_inserter(sample.values));
  });
  return sample;
}

}  // namespace

learning::Oracle oracle_of(const Answerer& answerer) {
  return [answerer](Call& call, learning::Question question) -> std::optional<learning::Answer> {
    LentCall lent(call);
    const auto given =
        answerer(lent.call, learning::kQuestionNames.at(static_cast<std::size_t>(question)));
    if (!given) return {};
    if (question == learning::Question::unread) lent.take_back(call);
    learning::Answer answer{.shapes = given->shapes,
                            .steps = given->steps,
                            .elements = given->elements,
                            .tests_infinity = given->tests_infinity,
                            .is_interpreted = given->is_interpreted};
    for (const HostTensor& tensor : given->values) {
      const Actual values = copy_of(tensor);
      std::ranges::copy(values.data->read_as_double({0, element_count(values.shape)}),
                        std::back_inserter(answer.values));
    }
    return answer;
  };
}

learning::Model learn_from(Case test, const Registry& registry, const CaseSettings& settings,
                           const UserSpecs& specs, Python& python) try {
  test.has_golden = false;
  test.procedure = Procedure::plain;
  const BoundCase bound = bind_case(test, registry, settings);
  // A hook makes its inputs of raw numbers, so those are the example for all but whole numbers.
  const Call raw =
      bind_case(test, registry, settings, [](BoundCase& /*each*/) { return true; }).call;
  learning::Lesson lesson{.call = raw,
                          .declarations = specs.declarations_of(*bound.spec),
                          .declared_sizes = bound.sizes,
                          .constraints = bound.spec->constraints,
                          .customize = bound.hooks->customize,
                          .oracle = oracle_of(std::bind_front(&Python::answer, &python))};
  for (const Argument& argument : raw.arguments) {
    if (const auto* id = std::get_if<TensorId>(&argument.value))
      lesson.tensors.push_back(sample_of(is_float(raw[*id].dtype) ? raw[*id] : bound.call[*id]));
  }
  Call example = bound.call;
  const auto answer = lesson.oracle(example, learning::Question::results);
  if (!answer) return {.obstacle = "the golden does not take the case itself"};
  lesson.results = answer->shapes;
  lesson.gives_nan = std::ranges::any_of(answer->values, [](double x) { return std::isnan(x); });
  return learning::learn(lesson);
} catch (const HookError& error) {
  return {.obstacle = std::string(first_line(error.what()))};
}

}  // namespace opgate
