#include "engine/learning/numbers.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

namespace opgate::learning {
namespace {

// A change of the results by so much stands out from any rounding.
constexpr double kMatters = 0.03;
constexpr std::size_t kMostWholes = 4;

const int64_t* whole_in(const Literal& value) { return std::get_if<int64_t>(&value.value); }

bool is_tied(const Model& model, const std::string& name) {
  return std::ranges::count(model.ties, name, &Tie::name) > 0;
}

int longest_that_is(const Model& model, int64_t number) {
  for (int place = 0; place < std::ssize(model.tensors); ++place) {
    const TensorModel& tensor = model.tensors[place];
    if (!tensor.is_whole() || tensor.content == Content::starts) continue;
    const Dims lengths = tensor.lengths_in(tensor.values);
    if (!lengths.empty() && std::ranges::max(lengths) == number) return place;
  }
  return -1;
}

std::optional<Answer> ask_with(const Model& model, const Teacher& teacher, const std::string& name,
                               const Literal& value, AxisSizes sizes = {}) {
  return teacher.ask(model, Departure{.sizes = std::move(sizes), .values = {{name, value}}});
}

bool tie_to_product(Model& model, const std::string& name, int64_t number) {
  for (const TensorModel& tensor : model.tensors) {
    for (std::size_t first = 0; first < tensor.shape.size(); ++first) {
      int64_t product = tensor.shape[first];
      std::string text = "(" + tensor.axes[first] + ")";
      for (std::size_t dim = first + 1; dim < tensor.shape.size(); ++dim) {
        product *= tensor.shape[dim];
        text += "*(" + tensor.axes[dim] + ")";
        if (product != number || (first > 0 && dim + 1 < tensor.shape.size())) continue;
        model.ties.push_back({.name = name, .size = text});
        return true;
      }
    }
  }
  return false;
}

void keep_below(Model& model, int64_t capacity) {
  bool has_lengths = false;
  for (TensorModel& tensor : model.tensors) {
    if (!tensor.has_lengths() || std::ranges::max(tensor.lengths_in(tensor.values)) > capacity)
      continue;
    tensor.longest = std::min(tensor.longest, capacity);
    has_lengths = true;
  }
  for (FreeAxis& axis : model.axes) {
    if (!has_lengths && !axis.is_declared && axis.example <= capacity)
      axis.high = std::min(axis.high, capacity);
  }
}

Dims other_wholes(int64_t number) {
  if (number < 2) return {number + 1, number == 1 ? 0 : 1, 3};
  return {number - 1, 1, number / 2, 2 * number + 1, number / 8 + 1, number / 64 + 1, number + 1};
}

// To three digits, for a short label.
double rounded(double number) {
  const std::string text = fmt::format("{:.3g}", number);
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// Each list goes further and further from the number, and keeps its sign and its side of 1.
std::vector<std::vector<double>> other_reals(double number) {
  if (number == 0) return {{0.25}};
  std::vector<std::vector<double>> lists(2);
  // A round factor would hide what a kernel rounds the wrong way.
  for (int bits = 0; bits < 29; bits += 3) {
    const double factor = std::ldexp(2.7, bits);
    if (factor < 0x1p8) lists[0].push_back(number / factor);
    if (std::fabs(number) >= 1 ? factor < 0x1p8 : std::fabs(number * factor) < 1)
      lists[1].push_back(number * factor);
  }
  if (std::fabs(number) < 1) lists[1].push_back(std::copysign((1 + std::fabs(number)) / 2, number));
  return lists;
}

// Finds the other values of one argument that change the results.
struct Mover {
  const Model& model;
  const Teacher& teacher;
  const std::string& name;
  const Answer& usual;
  std::vector<Departure> moved;

  bool attempt(const Literal& other, double least, const AxisSizes& sizes = {}) {
    const Departure departure{.sizes = sizes, .values = {{name, other}}};
    const auto answer = std::ranges::count(moved, departure) == 0
                            ? teacher.ask(model, departure, Question::probe)
                            : std::nullopt;
    // Another value may make the reference random.
    if (!answer || usual.distance_to(*answer) <= least ||
        !are_alike(answer, teacher.ask(model, departure)))
      return false;
    moved.push_back(departure);
    return true;
  }

  void move_whole(int64_t number) {
    int64_t most = INT32_MAX;
    for (const FreeAxis& axis : model.axes) {
      if (number < 2) break;
      if (axis.low == number) most = std::min(most, axis.base);
      if (axis.step != number) continue;
      // It is the size of a block, which the axis must hold a whole number of times.
      for (const int64_t other : {2 * number, 3 * number / 2}) {
        const int64_t size = std::lcm(other, number);
        if (!attempt(other, 0) && axis.legal(size) == size) attempt(other, 0, {{axis.name, size}});
      }
    }
    for (const int64_t other : other_wholes(number)) {
      if (other <= most && moved.size() < kMostWholes) attempt(other, 0);
    }
  }

  void move_real(double number) {
    for (const std::vector<double>& list : other_reals(number)) {
      const auto matters = [&](double other) { return attempt(rounded(other), kMatters); };
      if (std::ranges::none_of(list, matters) && !list.empty()) attempt(rounded(list.back()), 0);
    }
  }
};

}  // namespace

void guess_ties(Model& model, std::set<int64_t>& pinned) {
  for (const auto& [name, value] : model.values) {
    for (int item = 0; item < std::ssize(value.items()); ++item) {
      const int64_t* number = whole_in(value.items()[item]);
      if (number == nullptr || *number < 2) continue;
      if (!model.has_size(*number)) continue;
      if (value.tuple() == nullptr && longest_that_is(model, *number) >= 0) {
        pinned.insert(*number);
      } else {
        model.ties.push_back({name, value.tuple() != nullptr ? item : -1, std::to_string(*number)});
      }
    }
  }
}

void limit_by_numbers(Model& model, const Teacher& teacher) {
  const auto usual = teacher.ask(model, Departure());
  for (const auto& [name, value] : model.values) {
    const int64_t* number = whole_in(value);
    if (number == nullptr || *number < 2 || is_tied(model, name)) continue;
    if (const int longest = longest_that_is(model, *number);
        !model.has_size(*number) && longest >= 0 && model.tensors[longest].has_lengths()) {
      model.ties.push_back({.name = name, .longest_of = longest});
      continue;
    }
    const bool is_ignored = std::ranges::all_of(other_wholes(*number), [&](int64_t other) {
      return are_alike(usual, ask_with(model, teacher, name, other));
    });
    if (is_ignored && !tie_to_product(model, name, *number)) keep_below(model, *number);
    for (FreeAxis& axis : model.axes) {
      if (is_ignored || axis.is_declared || axis.base < *number) continue;
      const AxisSizes shorter{{axis.name, axis.legal(*number - 1)}};
      if (shorter.at(axis.name) < *number &&
          are_alike(ask_with(model, teacher, name, *number, shorter),
                    ask_with(model, teacher, name, *number + 1, shorter)) &&
          !are_alike(usual, ask_with(model, teacher, name, *number + 1)))
        axis.low = std::max(axis.low, *number);
    }
  }
}

std::vector<Departure> moved_numbers(const Model& model, const Teacher& teacher) {
  const auto usual = teacher.ask(model, Departure());
  std::vector<Departure> moved;
  for (const auto& [name, value] : model.values) {
    const auto is_padding = [&](const TensorModel& tensor) {
      return tensor.is_whole() && value.number() < 0 &&
             (tensor.padding == value.number() || tensor.sorted.front() == value.number());
    };
    if (!usual || !value.number() || is_tied(model, name) ||
        teacher.lesson().declarations.values.contains(name) ||
        std::ranges::any_of(model.tensors, is_padding))
      continue;
    Mover mover{model, teacher, name, *usual};
    if (const auto* flag = std::get_if<bool>(&value.value)) {
      mover.attempt(!*flag, 0);
    } else if (const int64_t* number = whole_in(value)) {
      mover.move_whole(*number);
    } else if (std::isfinite(value.number().value_or(0))) {
      mover.move_real(value.number().value_or(0));
    }
    std::ranges::move(mover.moved, std::back_inserter(moved));
  }
  return moved;
}

}  // namespace opgate::learning
