#include "engine/learning/plan.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/learning/numbers.h"
#include "engine/learning/shapes.h"

namespace opgate::learning {
namespace {

// The layouts and procedures come on top of these.
constexpr std::size_t kMostProbes = 135, kMostPatterns = 60;
// Of the reference, over all probes. Beyond them no more pairs are made.
constexpr int64_t kMostSteps = 30'000;
constexpr int64_t kMostOfAPair = 1 << 20;

using Departures = std::vector<Departure>;

class Planner {
 public:
  Planner(const Model& model, const Teacher& teacher, int64_t steps)
      : model_(model), teacher_(teacher), base_steps_(steps) {}

  Departures plan() {
    add({}, base_steps_);
    const std::vector<Shape> shapes = choose_shapes(model_, teacher_);
    for (const Shape& shape : shapes) add({.sizes = shape.sizes}, shape.steps);
    Departures structures = of_structure();
    std::ranges::move(moved_numbers(model_, teacher_), std::back_inserter(structures));
    const Departures values = of_values();
    const Departures dtypes = of_dtypes();
    for (const Departures& list : {structures, values, dtypes}) {
      for (const Departure& each : list) add(each, base_steps_);
    }
    add_products();
    add_ranges(dtypes);
    add_infinities();
    for (const Shape& shape : choose_common_shapes(model_, teacher_))
      add({.sizes = shape.sizes, .pads_rows = true}, shape.steps);
    // Faults of data often need a second tile, and those of structure any odd size.
    std::vector<Shape> larger = shapes;
    std::erase_if(larger, [&](const Shape& shape) {
      return std::ranges::none_of(shape.sizes, [&](const auto& size) {
        return size.second > std::max<int64_t>(model_.axis(size.first).base, 32);
      });
    });
    add_flags_with_parted_axes(shapes, structures);
    add_pairs(shapes, structures, 0);
    add_pairs(larger, values, 0);
    if (!dtypes.empty())
      add_pairs({shapes.end() - std::min<std::ptrdiff_t>(std::ssize(shapes), 2), shapes.end()},
                {dtypes.back()}, 0);
    add_pairs(shapes, structures, structures.size() / 2 + 1);
    add_pairs(larger, values, values.size() / 2 + 1);
    add_far_offsets();
    for (const Shape& shape : choose_long_shapes(model_, teacher_)) add({.sizes = shape.sizes}, 0);
    return std::move(planned_);
  }

 private:
  void add(const Departure& departure, int64_t steps) {
    if (std::ranges::count(planned_, departure) > 0 || !draw(model_, departure, 0)) return;
    planned_.push_back(departure);
    steps_ += steps;
  }

  void add_pairs(const std::vector<Shape>& shapes, const Departures& others, std::size_t shift) {
    constexpr std::size_t kEach = 4;
    const std::size_t count = std::min(shapes.size(), kEach * others.size());
    // A stride that shares no factor with the count comes to each in the end.
    const std::size_t stride = others.size() % 7 == 0 ? 5 : 7;
    for (std::size_t i = 0; i < count && planned_.size() < kMostProbes; ++i) {
      const Shape& shape = shapes[(i * shapes.size() / count + shift) % shapes.size()];
      const bool is_empty =
          std::ranges::any_of(shape.sizes, [](const auto& size) { return size.second == 0; });
      if (is_empty || shape.steps > 4 * base_steps_ || steps_ + shape.steps >= kMostSteps) continue;
      const Departure pair =
          others[(i * stride + shift) % others.size()].with({.sizes = shape.sizes});
      // Another number may multiply the work, or not fit these sizes.
      const auto answer =
          pair.values.empty() ? Answer() : teacher_.ask(model_, pair, Question::probe);
      if (answer && answer->elements <= kMostOfAPair) add(pair, shape.steps);
    }
  }

  // As a causal mask only shows how it is aligned where queries and keys differ in number.
  void add_flags_with_parted_axes(const std::vector<Shape>& shapes, const Departures& others) {
    std::set<std::pair<std::string, std::string>> seen;
    for (const Shape& shape : shapes) {
      const AxisSizes sizes = Departure{.sizes = shape.sizes}.sizes_in(model_);
      for (auto [less, more] : model_.parted_axes(sizes)) {
        if (sizes.at(less) > sizes.at(more)) std::swap(less, more);
        if (sizes.at(more) > 256 || seen.size() >= 6 || !seen.emplace(less, more).second) continue;
        for (const Departure& each : others) {
          if (!each.values.empty() &&
              std::holds_alternative<bool>(each.values.begin()->second.value))
            add(each.with({.sizes = shape.sizes}), shape.steps);
        }
      }
    }
  }

  // Of indices, lengths and masks.
  Departures of_structure() const {
    Departures found;
    for (int place = 0; place < std::ssize(model_.tensors); ++place) {
      for (const Pattern pattern : patterns_for(model_.tensors[place])) {
        if (pattern >= Pattern::ends || model_.tensors[place].is_whole())
          found.push_back({.patterns = {{place, pattern}}});
      }
    }
    Departures unread;
    Departures candidates = found;
    candidates.insert(candidates.begin(), Departure());
    for (const Departure& each : candidates) {
      const bool may_leave_more = std::ranges::all_of(each.patterns, [](const auto& entry) {
        return entry.second == Pattern::past_edges || entry.second == Pattern::crowded ||
               entry.second == Pattern::padding;
      });
      if (may_leave_more && teacher_.ask(model_, each, Question::unread))
        unread.push_back(each.with({.poisons_unread = true}));
    }
    std::ranges::move(unread, std::back_inserter(found));
    return found;
  }

  // The most telling patterns first, for each tensor in turn.
  Departures of_values() const {
    Departures found;
    const bool has_several = free_data().size() > 1;
    for (auto pattern = Pattern::tiny; pattern < Pattern::ends;
         pattern = static_cast<Pattern>(static_cast<int>(pattern) + 1)) {
      if (has_several && (pattern <= Pattern::zero_rows || pattern == Pattern::small_integers))
        found.push_back({.patterns = {{kAllData, pattern}}});
      for (int place = 0; place < std::ssize(model_.tensors); ++place) {
        const TensorModel& tensor = model_.tensors[place];
        // A vector's rows are the whole of it.
        const bool is_idle = (pattern == Pattern::equal_rows && tensor.shape.size() < 2) ||
                             !can_hold(tensor.dtype, pattern) || pattern == Pattern::infinite ||
                             (pattern == Pattern::small_integers && has_several);
        if (!is_idle && !tensor.is_whole() &&
            std::ranges::count(patterns_for(tensor), pattern) > 0 &&
            (found.size() < kMostPatterns || pattern >= Pattern::varied))
          found.push_back({.patterns = {{place, pattern}}});
      }
    }
    const Departure coarse{.patterns = {{kAllData, Pattern::coarse}}};
    const auto answer =
        std::ranges::count(model_.tensors, Content::table, &TensorModel::content) > 0
            ? teacher_.ask(model_, coarse)
            : std::nullopt;
    if (answer && !are_alike(answer, teacher_.ask(model_, Departure()))) found.push_back(coarse);
    return found;
  }

  std::vector<int> free_data() const {
    std::vector<int> places;
    for (int place = 0; place < std::ssize(model_.tensors); ++place) {
      if (model_.tensors[place].may_be_scaled() && model_.tensors[place].is_signed())
        places.push_back(place);
    }
    return places;
  }

  Departures of_dtypes() const {
    Departures found;
    for (const DType dtype : {DType::bfloat16, DType::float16, DType::float32}) {
      const Departure departure{.dtype = dtype};
      const auto changes = [&](const TensorModel& each) {
        return departure.dtype_of(each) != each.dtype;
      };
      const auto must_stay = [&](const TensorModel& each) {
        return changes(each) && (each.has_declared_dtype || each.content == Content::given);
      };
      if (std::ranges::none_of(model_.tensors, changes) ||
          std::ranges::any_of(model_.tensors, must_stay))
        continue;
      const auto answer = teacher_.ask(model_, departure, Question::probe);
      if (answer && (!answer->is_interpreted || dtype != DType::bfloat16))
        found.push_back(departure);
    }
    return found;
  }

  // What only another dtype can hold, or only that one cannot.
  void add_ranges(const Departures& dtypes) {
    std::vector<int> free = free_data();
    free.resize(std::min<std::size_t>(free.size(), 2));
    for (const Departure& each : free.empty() ? Departures() : dtypes) {
      const auto add_with = [&](int place, Pattern pattern) {
        add(each.with({.patterns = {{place, pattern}}}), base_steps_);
      };
      if (each.dtype == DType::float16) add_with(kAllData, Pattern::large);
      for (const int place : each.dtype == DType::float16 ? std::vector<int>() : free)
        add_with(place, each.dtype == DType::bfloat16 ? Pattern::vast : Pattern::remote);
    }
  }

  // In each tensor where the reference makes something finite of them, and then in all of those.
  void add_infinities() {
    const auto usual = teacher_.ask(model_, Departure(), Question::probe);
    if (!usual || !usual->tests_infinity) return;
    Departure all;
    for (const int place : free_data()) {
      const Departure one{.patterns = {{place, Pattern::infinite}}};
      const auto answer = teacher_.ask(model_, one);
      if (!answer || !std::isfinite(usual->distance_to(*answer))) continue;
      add(one, base_steps_);
      all = all.with(one);
    }
    if (all != Departure()) add(all, base_steps_);
  }

  // The products of the first two tensors are then all large, or all very negative.
  void add_products() {
    const std::vector<int> free = free_data();
    if (free.size() < 2) return;
    add({.patterns = {{free[0], Pattern::far_above}, {free[1], Pattern::far_above}}}, base_steps_);
    const Departure negative{
        .patterns = {{free[0], Pattern::far_above}, {free[1], Pattern::far_below}}};
    add(negative, base_steps_);
    // A softmax over one element hides no fault behind the noise of such products.
    for (const Departure& each : Departures(planned_)) {
      const auto is_single = [&](const auto& size) {
        return size.second == 1 && model_.tensors[free[1]].has_axis(size.first);
      };
      if (each.parts().size() == 1 && std::ranges::any_of(each.sizes, is_single))
        add(each.with(negative), base_steps_);
    }
  }

  // A pool's results are the same with more slots, and any other rows may lie far apart.
  void add_far_offsets() {
    const auto usual = teacher_.ask(model_, Departure());
    std::vector<std::string> pools;
    for (int place = 0; place < std::ssize(model_.tensors) && usual; ++place) {
      const TensorModel& tensor = model_.tensors[place];
      const Departure far{.reach_bits = {{place, 31}}};
      const auto drawn = tensor.content == Content::noise || tensor.content == Content::levels
                             ? draw(model_, far, 0)
                             : std::nullopt;
      if (!drawn || std::ranges::count(pools, tensor.axes.front()) > 0) continue;
      if (drawn->reaches[place].lead_rows == 0) {
        add(far, 0);
        continue;
      }
      const std::string& axis = pools.emplace_back(tensor.axes.front());
      const auto more =
          teacher_.ask(model_, Departure{.sizes = {{axis, 2 * model_.axis(axis).base}}});
      if (!more || more->shapes != usual->shapes) continue;
      add(far, 0);
      add({.reach_bits = {{place, 32}}}, 0);
    }
  }

  const Model& model_;
  const Teacher& teacher_;
  int64_t base_steps_;
  int64_t steps_ = 0;
  Departures planned_;
};

}  // namespace

std::vector<Departure> plan_probes(const Model& model, const Teacher& teacher, int64_t steps) {
  return Planner(model, teacher, steps).plan();
}

}  // namespace opgate::learning
