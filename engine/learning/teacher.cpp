#include "engine/learning/teacher.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/cases/hooks.h"

namespace opgate::learning {

bool Answer::is_like(const Answer& other) const {
  return shapes == other.shapes && std::ranges::equal(values, other.values, [](double a, double b) {
           return a == b || (std::isnan(a) && std::isnan(b));
         });
}

double Answer::distance_to(const Answer& other) const {
  if (shapes != other.shapes || values.size() != other.values.size()) return HUGE_VAL;
  double difference = 0;
  double norm = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::isfinite(values[i]) != std::isfinite(other.values[i])) return HUGE_VAL;
    if (!std::isfinite(values[i])) continue;
    difference += std::pow(values[i] - other.values[i], 2);
    norm += values[i] * values[i];
  }
  return difference == 0 ? 0 : std::sqrt(difference / norm);
}

bool are_alike(const std::optional<Answer>& a, const std::optional<Answer>& b) {
  return a && b && a->is_like(*b);
}

void put_customized(const Model& model, const Drawn& drawn,
                    const std::function<void(Call&)>& customize, Call& call) {
  put(model, drawn, call);
  if (!customize) return;
  customize(call);
  Drawn whole = drawn;
  for (std::size_t place = 0; place < model.tensors.size(); ++place) {
    if (!model.tensors[place].is_whole()) whole.data[place] = nullptr;
  }
  put(model, whole, call);
}

bool Teacher::keeps_constraints(const AxisSizes& sizes) const {
  return std::ranges::all_of(lesson_.constraints,
                             [&](const Constraint& each) { return each.holds(sizes); });
}

std::optional<Answer> Teacher::ask(const Model& model, const Departure& departure,
                                   Question question) const {
  const auto drawn =
      keeps_constraints(departure.sizes_in(model)) ? draw(model, departure, 0) : std::nullopt;
  return drawn ? ask(model, *drawn, question) : std::nullopt;
}

std::optional<Answer> Teacher::ask(const Model& model, const Drawn& drawn,
                                   Question question) const {
  auto answer = run(model, drawn, question);
  if (!answer || question == Question::unread) return answer;
  const bool has_nan = std::ranges::any_of(answer->values, [](double x) { return std::isnan(x); });
  // Another padding or stride gives a result of another size.
  const bool moves_a_number = std::ranges::any_of(drawn.values, [&](const auto& each) {
    return std::ranges::count(model.ties, each.first, &Tie::name) == 0;
  });
  if ((has_nan && !lesson_.gives_nan) ||
      (!moves_a_number && !follows_arguments(model, drawn, *answer)))
    return {};
  return answer;
}

std::optional<Answer> Teacher::run(const Model& model, const Drawn& drawn, Question question) const
    try {
  Call call = lesson_.call;
  put_customized(model, drawn, lesson_.customize, call);
  return lesson_.oracle(call, question);
} catch (const HookError&) {
  return {};
}

// A size that a result shares with an argument stays one of the arguments' sizes. A reference may
// take a state that is too long for its filter, but then returns more tokens than it was given.
bool Teacher::follows_arguments(const Model& model, const Drawn& drawn,
                                const Answer& answer) const {
  std::set<int64_t> before;
  std::set<int64_t> now;
  for (std::size_t place = 0; place < model.tensors.size(); ++place) {
    before.insert(model.tensors[place].shape.begin(), model.tensors[place].shape.end());
    now.insert(drawn.shapes[place].begin(), drawn.shapes[place].end());
    now.insert(std::ssize(drawn.lengths[place]));
  }
  for (const auto& value : drawn.values) now.insert(value.second.integer().value_or(0));
  for (std::size_t i = 0; i < std::min(answer.shapes.size(), lesson_.results.size()); ++i) {
    const Dims& usual = lesson_.results[i];
    const Dims& shape = answer.shapes[i];
    for (std::size_t axis = 0; axis < shape.size() && shape.size() == usual.size(); ++axis) {
      if (shape[axis] != usual[axis] && usual[axis] > 1 && before.contains(usual[axis]) &&
          !now.contains(shape[axis]))
        return false;
    }
  }
  return true;
}

}  // namespace opgate::learning
