// Examples with references in C++, for the tests of what is learnt.
#pragma once

#include <cmath>
#include <functional>
#include <numeric>

#include "engine/learning/learner.h"
#include "engine/learning/profile.h"

namespace opgate::learning {

struct Array {
  Dims shape;
  std::vector<double> values;
  DType dtype = DType::float32;
};
using Arrays = std::vector<Array>;
// Gives nothing where it raises.
using Formula = std::function<std::optional<Array>(const Arrays&)>;

inline Array noise(const Dims& shape, int64_t low = -1000) {
  Random random(element_count(shape));
  Array array{shape, std::vector<double>(element_count(shape))};
  for (double& x : array.values) x = static_cast<double>(random.between(low, 1000)) / 1024;
  return array;
}

inline Array wholes(const std::vector<double>& values) {
  return {{std::ssize(values)}, values, DType::int64};
}

// Its tensors are named a, b and so on.
inline Lesson lesson_of(const Formula& formula, const Arrays& example) {
  Lesson lesson{.results = {formula(example).value_or(Array()).shape}};
  for (const Array& array : example) {
    const std::string name(1, static_cast<char>('a' + lesson.tensors.size()));
    const TensorId id = lesson.call.add({.name = name,
                                         .dtype = array.dtype,
                                         .layout = Layout::dense(array.shape),
                                         .data = make_listed_source(array.dtype, array.values)});
    lesson.call.arguments.push_back({.name = name, .value = id});
    lesson.tensors.push_back({.name = name,
                              .dtype = array.dtype,
                              .shape = array.shape,
                              .corner = array.shape,
                              .values = array.values});
  }
  lesson.oracle = [formula](Call& call, Question question) -> std::optional<Answer> {
    Arrays arrays;
    for (const Tensor& each : call.tensors)
      arrays.push_back({each.layout.shape, each.data->read_as_double({0, each.layout.elements()})});
    const auto result = question == Question::unread ? std::nullopt : formula(arrays);
    if (!result) return {};
    return Answer{{result->shape}, result->values, 1, element_count(result->shape)};
  };
  return lesson;
}

inline std::optional<Array> product(const Arrays& given) {
  const Array& a = given[0];
  const Array& b = given[1];
  if (a.shape[1] != b.shape[0]) return {};
  Array c{{a.shape[0], b.shape[1]}, std::vector<double>(a.shape[0] * b.shape[1])};
  for (int64_t i = 0; i < std::ssize(c.values); ++i) {
    for (int64_t k = 0; k < a.shape[1]; ++k)
      c.values[i] +=
          a.values[i / b.shape[1] * a.shape[1] + k] * b.values[k * b.shape[1] + i % b.shape[1]];
  }
  return c;
}

// Of each row of a, up to its length in b.
inline std::optional<Array> ragged_sums(const Arrays& given) {
  const Array& a = given[0];
  if (given[1].shape[0] != a.shape[0]) return {};
  Array sums{{a.shape[0]}};
  for (const double length : given[1].values) {
    const auto row = a.values.begin() + std::ssize(sums.values) * a.shape[1];
    sums.values.push_back(
        std::reduce(row, row + std::clamp<int64_t>(std::llround(length), 0, a.shape[1])));
  }
  return sums;
}

}  // namespace opgate::learning
