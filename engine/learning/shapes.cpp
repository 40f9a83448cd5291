#include "engine/learning/shapes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <ranges>

#include "engine/cases/steering.h"

namespace opgate::learning {
namespace {

// Each new shape may cost the kernel a compilation.
constexpr std::size_t kSingleShapes = 24, kShapes = 31;
// The most telling first. 0 stands for the largest that is affordable.
constexpr std::array kSizes{1,   0,    33, 3,   48, 130, 15,   2,   257, 64,
                            127, 1025, 8,  511, 96, 17,  2049, 256, 63};
constexpr std::array kLargeSizes{4099, 1031, 261, 67};
constexpr std::array kRatios{1, 3, 8, 5, 2, 17};
constexpr std::array kMixedSizes{5, 65, 2, 19, 1, 129, 7, 31, 3, 16, 9};

struct Budget {
  int64_t arguments, elements, steps;  // the second are those that the steps make
};
constexpr int64_t kShortLoop = 8, kMostInterpretedRows = 140;
constexpr Budget kBase{1 << 15, 1 << 20, 300}, kMost{1 << 17, 1 << 22, 3500};

// The last axis of some data, or the size of a page. A kernel may well be made for only a few.
bool is_width(const Model& model, const FreeAxis& axis) {
  const auto any = [&](const auto& test) { return std::ranges::any_of(model.tensors, test); };
  const auto is_in = [&](const std::string& size) {
    return std::ranges::count(AxisExpression(size).names(), axis.name) > 0;
  };
  return any([&](const TensorModel& each) {
           return each.axes.size() > 1 && !each.is_whole() && is_in(each.axes.back());
         }) ||
         (any([&](const TensorModel& each) {
            return each.content == Content::lengths && each.bound.find('*') != std::string::npos &&
                   is_in(each.bound);
          }) &&
          !any([&](const TensorModel& each) {
            return each.is_whole() && each.has_axis(axis.name);
          }));
}

// For distinct indices, or for lengths of at least 1.
bool has_room(const Model& model, const TensorModel& tensor, const AxisSizes& sizes) {
  if (tensor.bound.empty() || tensor.content == Content::lengths) return true;
  const Dims shape = tensor.shape_at(sizes);
  int64_t needed = element_count(shape) - (tensor.content == Content::offsets ? 1 : 0);
  if (tensor.content == Content::index && tensor.repeats != Repeats::never)
    needed = (tensor.repeats == Repeats::not_in_a_row || tensor.order == Order::consecutive) &&
                     !shape.empty()
                 ? shape.back()
                 : 1;
  if (tensor.apart_from >= 0)
    needed += element_count(model.tensors[tensor.apart_from].shape_at(sizes));
  return needed <= AxisExpression(tensor.bound).at(sizes);
}

bool has_room(const Model& model, const AxisSizes& sizes) {
  return std::ranges::all_of(model.tensors,
                             [&](const TensorModel& each) { return has_room(model, each, sizes); });
}

// A bound grows, or else the count of what needs room in it falls.
void make_room(const Model& model, const AxisSizes& kept, AxisSizes& sizes) {
  constexpr int kTries = 16;
  // Many sequences are not all of one token.
  for (const TensorModel& tensor : model.tensors) {
    const auto sum = std::ranges::find(model.axes, tensor.bound, &FreeAxis::name);
    if (tensor.content > Content::lengths && sum != model.axes.end() && !kept.contains(sum->name) &&
        !has_room(model, tensor, sizes))
      sizes[sum->name] = sum->legal(3 * element_count(tensor.shape_at(sizes)) / 2);
  }
  for (int attempt = 0; attempt < kTries; ++attempt) {
    for (const TensorModel& tensor : model.tensors) {
      if (has_room(model, tensor, sizes)) continue;
      const std::vector<std::string> names = AxisExpression(tensor.bound).names();
      const auto grown = std::ranges::find_if(names, [&](const std::string& name) {
        return !kept.contains(name) && !tensor.has_axis(name);
      });
      for (const FreeAxis& axis : model.axes) {
        int64_t& size = sizes[axis.name];
        if (grown != names.end() && axis.name == *grown) size = axis.legal(2 * size);
        if (grown == names.end() && !kept.contains(axis.name) && tensor.has_axis(axis.name))
          size = axis.legal(size / 2);
      }
    }
  }
}

// Halves the axis that is nearest to the example's, but no width below the least. Axes that are
// equal there stay so. Says whether it could.
bool halve_one(const Model& model, const AxisSizes& kept, const AxisSizes& floors,
               int64_t least_width, AxisSizes& sizes) {
  std::pair<double, AxisSizes> best;
  for (const FreeAxis& axis : model.axes) {
    AxisSizes other = sizes;
    for (const FreeAxis& each : model.axes) {
      if (each.example != axis.example || sizes.at(each.name) != sizes.at(axis.name) ||
          kept.contains(each.name))
        continue;
      const int64_t floor = floors.contains(each.name) ? floors.at(each.name) : 2;
      const int64_t size = sizes.at(each.name);
      other[each.name] = std::min(
          size, each.legal(std::max({size / 2, floor, is_width(model, axis) ? least_width : 0})));
    }
    const double share = std::log(static_cast<double>(sizes.at(axis.name))) /
                         std::log(static_cast<double>(axis.example) + 1);
    if (other != sizes && share > best.first && has_room(model, other))
      best = {share, std::move(other)};
  }
  if (best.first > 0) sizes = std::move(best.second);
  return best.first > 0;
}

class Fitter {
 public:
  Fitter(const Model& model, const Teacher& teacher, Budget budget)
      : model_(model), teacher_(teacher), budget_(budget) {}

  // The other axes make room for those that are kept, and fall until the call is within the budget.
  std::optional<Shape> fit(AxisSizes sizes, AxisSizes kept, const AxisSizes& floors = {}) const {
    make_room(model_, kept, sizes);
    const auto fall_to = [&](int64_t elements) {
      for (const auto& [least_width, slack] : {std::pair(128, 1), {16, 3}}) {
        while (model_.elements_at(sizes) > slack * elements &&
               halve_one(model_, kept, floors, least_width, sizes)) {
        }
      }
    };
    fall_to(budget_.arguments);
    if (model_.elements_at(sizes) > 4 * kMost.arguments && !kept.empty()) return {};
    for (;;) {
      sizes = steered(sizes, teacher_.lesson().constraints, limits());
      const auto answer = teacher_.ask(model_, Departure{.sizes = sizes}, Question::probe);
      if (!answer) return {};
      const AxisSizes before = sizes;
      if (answer->elements > budget_.elements)
        fall_to(static_cast<int64_t>(static_cast<double>(model_.elements_at(sizes)) *
                                     static_cast<double>(budget_.elements) /
                                     static_cast<double>(answer->elements)));
      if (answer->steps > budget_.steps / kShortLoop && sizes == before)
        shorten_loop(kept, answer->steps, sizes);
      if (model_.elements_at(steered(sizes, teacher_.lesson().constraints, limits())) <
              model_.elements_at(before) &&
          teacher_.ask(model_, Departure{.sizes = sizes}))
        continue;
      const bool is_too_much =
          answer->steps > kMost.steps || answer->elements > 2 * kMost.elements ||
          (answer->is_interpreted &&
           most_rows(before) >
               std::max(kMostInterpretedRows, 2 * most_rows(model_.sizes(&FreeAxis::base))));
      return is_too_much && !kept.empty() ? std::nullopt
                                          : std::optional(Shape{before, answer->steps});
    }
  }

 private:
  int64_t most_rows(const AxisSizes& sizes) const {
    int64_t most = 0;
    for (const TensorModel& tensor : model_.tensors) {
      const Dims shape = tensor.shape_at(sizes);
      if (!shape.empty() && shape.back() > 0)
        most = std::max(most, element_count(shape) / shape.back());
    }
    return most;
  }

  std::vector<Axis> limits() const {
    std::vector<Axis> found;
    for (const FreeAxis& axis : model_.axes) {
      if (axis.is_declared) found.push_back({axis.name, axis.low, axis.high});
    }
    return found;
  }

  // Of the axes that the reference loops over, the one that saves the most steps.
  void shorten_loop(const AxisSizes& kept, int64_t steps, AxisSizes& sizes) const {
    const AxisSizes before = sizes;
    const bool is_long = steps > budget_.steps;
    steps -= steps / 8;
    for (const FreeAxis& axis : model_.axes) {
      // Three sequences are as telling as many, unlike three steps of one.
      const auto counts_sequences = [&](const TensorModel& each) {
        return each.has_lengths() && each.has_axis(axis.name);
      };
      if (!is_long && (!kept.empty() || std::ranges::none_of(model_.tensors, counts_sequences)))
        continue;
      AxisSizes other = before;
      other[axis.name] = axis.legal(std::max<int64_t>(before.at(axis.name) / 2, 3));
      const bool may_fall =
          !kept.contains(axis.name) && before.at(axis.name) > 3 && other != before;
      const auto answer = may_fall
                              ? teacher_.ask(model_, Departure{.sizes = other}, Question::probe)
                              : std::nullopt;
      if (!answer || answer->steps >= steps) continue;
      steps = answer->steps;
      sizes = other;
    }
  }

  const Model& model_;
  const Teacher& teacher_;
  Budget budget_;
};

// The reference may need that, as of a table and its rows.
AxisSizes in_the_examples_order(const Model& model, const AxisSizes& kept, AxisSizes sizes) {
  for (const auto& [name, size] : kept) {
    for (const FreeAxis& other : model.axes) {
      const int64_t difference = other.example - model.axis(name).example;
      const int64_t now = sizes.at(other.name);
      if (!kept.contains(other.name) && !is_width(model, other) &&
          (difference > 0 ? now < size : difference < 0 && now > size))
        sizes[other.name] = other.legal(size);
    }
  }
  return sizes;
}

using Axes = std::vector<const FreeAxis*>;

// Each axis alone, and those together that are equal in the example, as a kernel may need them.
std::vector<Axes> movers_of(const Model& model) {
  std::vector<Axes> movers;
  std::map<int64_t, Axes> equal;
  for (const FreeAxis& axis : model.axes) {
    movers.push_back({&axis});
    if (!axis.is_ratio && axis.example > 1) equal[axis.example].push_back(&axis);
  }
  for (auto& entry : equal) {
    if (entry.second.size() > 1) movers.push_back(std::move(entry.second));
  }
  return movers;
}

class ShapeChooser {
 public:
  ShapeChooser(const Model& model, const Teacher& teacher) : model_(model), teacher_(teacher) {}

  std::vector<Shape> choose() {
    const std::vector<Axes> movers = movers_of(model_);
    for (std::size_t round = 0; round < kSizes.size() &&
                                (round < 3 || shapes_.size() + movers.size() <= kSingleShapes + 2);
         ++round) {
      for (const Axes& axes : movers) add_single(axes, round);
    }
    add_empty();
    const std::size_t most = std::max(kShapes, shapes_.size() + 3);
    for (std::size_t round = 0;
         round < kMixedSizes.size() && shapes_.size() < most && model_.axes.size() > 1; ++round)
      add_mixed(round);
    return std::move(shapes_);
  }

 private:
  bool add(const AxisSizes& moved) {
    auto shape = shape_with(model_, teacher_, moved);
    if (!shape) return false;
    if (!shape->sizes.empty() && std::ranges::count(shapes_, shape->sizes, &Shape::sizes) == 0)
      shapes_.push_back(std::move(*shape));
    return true;
  }

  static AxisSizes at(const Axes& axes, int64_t size) {
    AxisSizes moved;
    for (const FreeAxis* axis : axes) moved[axis->name] = axis->legal(size);
    return moved;
  }

  void add_single(const Axes& axes, std::size_t round) {
    if (axes.front()->is_ratio && axes.front()->example <= kRatios.back()) {
      if (round < kRatios.size()) add(at(axes, kRatios.at(round)));
    } else if (kSizes.at(round) == 0) {
      add_largest(axes);
    } else if (kSizes.at(round) < too_large_.try_emplace(axes, INT32_MAX).first->second) {
      add(at(axes, kSizes.at(round)));
    }
  }

  // From below, since a reference's work may grow with the square of a size.
  void add_largest(const Axes& axes) {
    std::optional<Shape> largest;
    for (const int64_t size : std::views::reverse(kLargeSizes)) {
      auto shape = shape_with(model_, teacher_, at(axes, size));
      if (!shape && largest) too_large_[axes] = size;
      if (!shape && largest) break;
      if (shape) largest = std::move(shape);
      // Among so many axes a width is a head's, and kernels refuse longer ones.
      if (largest && size > 256 && model_.axes.size() > 5 && is_width(model_, *axes.front())) break;
      if (largest && 4 * largest->steps > kMost.steps && 2 * largest->steps > size) {
        too_large_[axes] = kLargeSizes.back() / 4;
        break;
      }
    }
    if (largest) add(largest->sizes);
  }

  // The first axis of the first tensor, if it leaves the call nothing to do.
  void add_empty() {
    const auto first = std::ranges::find_if(
        model_.tensors, [](const TensorModel& each) { return each.content != Content::given; });
    if (first == model_.tensors.end() || first->axes.empty()) return;
    const auto axis = std::ranges::find(model_.axes, first->axes.front(), &FreeAxis::name);
    if (axis == model_.axes.end() || axis->low > (axis->is_declared ? 0 : 1)) return;
    const Shape shape{{{axis->name, 0}}};
    const auto answer = teacher_.ask(model_, Departure{.sizes = shape.sizes}, Question::probe);
    if (answer && (answer->shapes.empty() || element_count(answer->shapes.front()) == 0))
      shapes_.push_back(shape);
  }

  // All axes move. In every other one the widths stay, or only double, for a kernel that takes few.
  void add_mixed(std::size_t round) {
    AxisSizes sizes;
    int64_t product = 1;
    for (std::size_t i = 0; i < model_.axes.size(); ++i) {
      const FreeAxis& axis = model_.axes[(i + round) % model_.axes.size()];
      int64_t size = kMixedSizes.at((round + 3 * i) % kMixedSizes.size());
      if (axis.is_ratio) size = kRatios.at((round + i) % (kRatios.size() - 1));
      if (round % 2 == 0 && is_width(model_, axis) && axis.base <= 256)
        size = round % 4 == 0 ? axis.base : 2 * axis.base;
      sizes[axis.name] =
          axis.legal(product > 4096 && size > 9 && size != axis.base ? size % 7 + 2 : size);
      product *= sizes[axis.name];
    }
    make_room(model_, {}, sizes);
    add(sizes);
  }

  const Model& model_;
  const Teacher& teacher_;
  std::vector<Shape> shapes_;
  std::map<Axes, int64_t> too_large_;
};

}  // namespace

bool invites_broadcast(const Model& model, const AxisSizes& sizes) {
  return std::ranges::any_of(model.parted_axes(sizes), [&](const auto& pair) {
    bool are_alike = false;
    for (const TensorModel& a : model.tensors) {
      if (a.has_axis(pair.first) && a.has_axis(pair.second)) return false;
      for (const TensorModel& b : model.tensors) {
        for (std::size_t dim = 0; dim < a.axes.size() && a.axes.size() == b.axes.size(); ++dim)
          are_alike |= a.axes[dim] == pair.first && b.axes[dim] == pair.second;
      }
    }
    return are_alike && std::min(sizes.at(pair.first), sizes.at(pair.second)) == 1;
  });
}

std::optional<int64_t> choose_base(Model& model, const Teacher& teacher) {
  const AxisSizes small = model.sizes(&FreeAxis::base);
  const AxisSizes example = model.sizes(&FreeAxis::example);
  const Fitter fitter(model, teacher, kBase);
  auto shape = fitter.fit(example, {});
  if (!shape) shape = fitter.fit(example, {}, small);
  if (!shape) shape = fitter.fit(small, {}, small);
  if (!shape) return {};
  for (FreeAxis& axis : model.axes) axis.base = shape->sizes.at(axis.name);
  return shape->steps;
}

std::vector<Shape> choose_shapes(const Model& model, const Teacher& teacher) {
  return ShapeChooser(model, teacher).choose();
}

std::vector<Shape> choose_common_shapes(const Model& model, const Teacher& teacher) {
  std::vector<Shape> shapes;
  for (const int64_t width : {64, 128}) {
    AxisSizes moved;
    for (const FreeAxis& axis : model.axes) {
      if (!axis.is_ratio && is_width(model, axis) && axis.example >= 16) moved[axis.name] = width;
    }
    for (const TensorModel& tensor : moved.empty() ? std::vector<TensorModel>() : model.tensors) {
      if (tensor.content > Content::lengths &&
          std::ranges::count(model.axes, tensor.bound, &FreeAxis::name) > 0)
        moved[tensor.bound] = element_count(tensor.shape_at(model.sizes(&FreeAxis::base))) -
                              (tensor.content == Content::offsets ? 1 : 0);
    }
    if (auto shape = moved.empty() ? std::nullopt : shape_with(model, teacher, moved);
        shape && !shape->sizes.empty())
      shapes.push_back(std::move(*shape));
  }
  return shapes;
}

std::vector<Shape> choose_long_shapes(const Model& model, const Teacher& teacher) {
  constexpr int64_t kTile = 16;
  constexpr int64_t kAsked = 64;
  constexpr int64_t kMostElements = 1 << 24;
  std::vector<Shape> shapes;
  for (const FreeAxis& axis : model.axes) {
    AxisSizes sizes;
    for (const FreeAxis& each : model.axes)
      sizes[each.name] = std::min(each.base, each.legal(kTile));
    const auto ask_at = [&](int64_t size, AxisSizes others) {
      others[axis.name] = axis.legal(size);
      return teacher.ask(model, Departure{.sizes = others}, Question::probe);
    };
    const auto first = axis.is_ratio ? std::nullopt : ask_at(kAsked, sizes);
    const auto second = first ? ask_at(4 * kAsked, sizes) : std::nullopt;
    sizes[axis.name] = axis.legal(kLongSize);
    if (!first || !second || sizes[axis.name] < kLongSize || second->steps != first->steps ||
        second->elements > 4 * first->elements || model.elements_at(sizes) > kMostElements ||
        (second->elements - first->elements) * kLongSize > 3 * kAsked * kMostElements ||
        !teacher.keeps_constraints(sizes))
      continue;
    std::erase_if(sizes,
                  [&](const auto& each) { return each.second == model.axis(each.first).base; });
    shapes.push_back({sizes});
  }
  return shapes;
}

std::optional<Shape> shape_with(const Model& model, const Teacher& teacher,
                                const AxisSizes& moved) {
  const Fitter fitter(model, teacher, kMost);
  const AxisSizes base = model.sizes(&FreeAxis::base);
  std::vector<AxisSizes> tried;
  std::optional<Shape> shape;
  for (const int64_t multiple : {1, 2, 8, 16, 32, 64, 128}) {
    AxisSizes kept;
    for (const auto& [name, size] : moved) {
      const bool stays =
          size == base.at(name) || (moved.size() > 1 && !is_width(model, model.axis(name)));
      kept[name] =
          stays ? size : model.axis(name).legal((size + multiple - 1) / multiple * multiple);
    }
    if (shape || std::ranges::count(tried, kept) > 0) continue;
    tried.push_back(kept);
    const AxisSizes sizes = Departure{.sizes = kept}.sizes_in(model);
    shape = fitter.fit(sizes, kept);
    if (shape || multiple > 1) continue;
    if (const AxisSizes ordered = in_the_examples_order(model, kept, sizes); ordered != sizes)
      shape = fitter.fit(ordered, kept, ordered);
  }
  if (shape && invites_broadcast(model, shape->sizes)) return {};
  if (shape)
    std::erase_if(shape->sizes,
                  [&](const auto& each) { return each.second == base.at(each.first); });
  return shape;
}

}  // namespace opgate::learning
