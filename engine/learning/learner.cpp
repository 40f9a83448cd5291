#include "engine/learning/learner.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/learning/axes.h"
#include "engine/learning/declared.h"
#include "engine/learning/numbers.h"
#include "engine/learning/plan.h"
#include "engine/learning/profile.h"
#include "engine/learning/roles.h"
#include "engine/learning/shapes.h"

namespace opgate::learning {
namespace {

Model profile_of(const Lesson& lesson) {
  Model model{.values = values_in(lesson.call)};
  for (const TensorModel& tensor : lesson.tensors) model.tensors.push_back(profiled(tensor));
  declare(model, lesson.declarations, lesson.declared_sizes);
  find_sums(model);
  for (TensorModel& tensor : model.tensors) {
    if (tensor.content <= Content::levels) tensor.values.clear();
  }
  return model;
}

bool is_open(const TensorModel& tensor) {
  return tensor.content == Content::index && tensor.bound.empty();
}

void find_sizes(Model& model, const Teacher& teacher) {
  std::set pinned(teacher.lesson().held_sizes.begin(), teacher.lesson().held_sizes.end());
  for (const TensorModel& tensor : model.tensors) {
    if (tensor.content == Content::given) pinned.insert(tensor.shape.begin(), tensor.shape.end());
  }
  guess_ties(model, pinned);
  for (TensorModel& tensor : model.tensors) {
    if (is_open(tensor)) tensor = harmless(tensor);
  }
  find_axes(model, pinned, teacher);
}

// The axes, and the roles of whole numbers. A tensor whose role stays unknown is kept as it is.
Model with_structure(Model start, const Teacher& teacher) {
  for (;;) {
    Model model = start;
    find_sizes(model, teacher);
    std::vector<int> open;
    for (int place = 0; place < std::ssize(model.tensors); ++place) {
      if (is_open(start.tensors[place]) && start.tensors[place].twin < 0) open.push_back(place);
    }
    // One may only matter once another is known, as a table's later pages do.
    for (std::size_t before = 0; before != open.size();) {
      before = open.size();
      model.obstacle.clear();
      std::erase_if(
          open, [&](int place) { return find_role(model, place, start.tensors[place], teacher); });
    }
    if (open.empty() || !model.obstacle.empty()) return model;
    for (int place = 0; place < std::ssize(start.tensors); ++place) {
      TensorModel& tensor = start.tensors[place];
      if (std::ranges::count(open, tensor.twin < 0 ? place : tensor.twin) > 0)
        tensor.content = Content::given;
    }
  }
}

// Such a tensor may index any axis that is long enough.
void keep_room_for_unknown_numbers(Model& model) {
  for (const TensorModel& tensor : model.tensors) {
    if (tensor.content != Content::given || tensor.sorted.empty() || is_float(tensor.dtype))
      continue;
    for (FreeAxis& axis : model.axes) {
      if (!axis.is_declared && static_cast<double>(axis.example) >= tensor.sorted.back())
        axis.low = axis.base = axis.example;
    }
  }
}

void limit_cut_tables(Model& model) {
  for (const TensorModel& tensor : model.tensors) {
    for (std::size_t dim = 0; dim < tensor.along.size() && tensor.content == Content::table;
         ++dim) {
      for (FreeAxis& axis : model.axes) {
        if (tensor.along[dim] != Along::cut || axis.is_declared || tensor.axes[dim] != axis.name)
          continue;
        axis.high = axis.example;
        axis.base = std::min(axis.base, axis.high);
      }
    }
  }
}

// The name of an input that the reference ignores, if there is one.
std::string ignored_in(const Model& model, const Teacher& teacher) {
  // A zero may hide what it multiplies.
  Departure lively;
  for (int place = 0; place < std::ssize(model.tensors); ++place) {
    if (patterns_for(model.tensors[place]) == std::vector{Pattern::varied})
      lively.patterns[place] = Pattern::varied;
  }
  if (!teacher.ask(model, lively)) lively = {};
  const auto drawn = draw(model, lively, 0);
  const auto usual = teacher.ask(model, lively);
  for (int place = 0; place < std::ssize(model.tensors) && drawn; ++place) {
    const TensorModel& tensor = model.tensors[place];
    if (tensor.role != Role::input || !drawn->data[place] ||
        teacher.lesson().declarations.tensors.contains(tensor.name) ||
        (tensor.is_whole() && !tensor.has_lengths()))
      continue;
    const auto makes_no_difference = [&](double value) {
      Drawn other = *drawn;
      other.data[place] = make_listed_source(tensor.dtype, std::vector{value, value, 0.0});
      return are_alike(usual, teacher.ask(model, other));
    };
    if (std::ranges::all_of(std::vector{1.0, 0.0, 64.0, -64.0}, makes_no_difference))
      return tensor.name;
  }
  return "";
}

}  // namespace

Model learn(const Lesson& lesson) {
  const Teacher teacher(lesson);
  Model model = with_structure(profile_of(lesson), teacher);
  std::string ignored = model.obstacle;
  keep_room_for_unknown_numbers(model);
  limit_cut_tables(model);
  if (ignored.empty()) find_relations(model, teacher);
  const auto steps = ignored.empty() ? choose_base(model, teacher) : std::nullopt;
  if (steps) ignored = ignored_in(model, teacher);
  if (!ignored.empty()) {
    model.obstacle = fmt::format(
        "the kernel may count on what `{}` holds, which the reference ignores; declare it in a "
        "spec if any values will do",
        ignored);
  } else if (!steps) {
    model.obstacle = "the reference takes no data that is drawn like the example's";
  } else {
    limit_by_numbers(model, teacher);
    for (const Departure& each : plan_probes(model, teacher, *steps))
      model.probes.push_back(label_of(model, each));
  }
  return model;
}

}  // namespace opgate::learning
