#include "engine/learning/axes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <numeric>
#include <utility>

#include "engine/learning/drawing.h"

namespace opgate::learning {
namespace {

// Of a group whose every subset is tried.
constexpr std::size_t kMostSplit = 8;
// While other axes are tried, one that has been found has this size, which makes each call cheap.
constexpr int64_t kSmall = 6;
constexpr int64_t kMostStep = 128;

// A place where the example has a size.
struct Place {
  Size* size;
  int tensor = -1;  // none for a number, or for the total of some lengths
  std::ptrdiff_t dim = 0;
};
using Group = std::vector<Place>;

class AxisFinder {
 public:
  AxisFinder(Model& model, const Oracle& oracle) : model_(model), oracle_(oracle) {}

  void find(const std::set<int64_t>& pinned) {
    std::map<int64_t, Group, std::greater<>> stuck;
    for (auto [size, group] : groups()) {
      if (size < 2 || pinned.contains(size)) continue;
      if (free(group, size)) {
        split(group);
      } else {
        free_subsets(group, size);
        if (!group.empty()) stuck[size] = group;
      }
    }
    free_related(stuck);
    for (const auto& [size, group] : stuck) {
      for (int64_t step = 2; step <= kMostStep && size % step == 0 && !free(group, size, step);
           step *= 2) {
      }
    }
  }

 private:
  std::map<int64_t, Group, std::greater<>> groups() {
    std::map<int64_t, Group, std::greater<>> found;
    for (int tensor = 0; tensor < std::ssize(model_.tensors); ++tensor) {
      for (Size& size : model_.tensors[tensor].sizes)
        found[size.addend].push_back({&size, tensor, &size - model_.tensors[tensor].sizes.data()});
      for (Size& size : model_.tensors[tensor].bound) found[size.addend].push_back({&size});
    }
    for (Tie& tie : model_.ties) {
      if (tie.longest_of < 0) found[tie.size.addend].push_back({&tie.size});
    }
    return found;
  }

  // With the newest axis at that size.
  std::optional<Answer> ask(int64_t size) const {
    Dims sizes = sizes_;
    sizes.back() = size;
    const auto drawn = draw(model_, sizes, {}, 0);
    return drawn ? oracle_(model_, *drawn) : std::nullopt;
  }

  // Puts the places on a new axis, and keeps that if the test holds.
  template <class Test>
  bool try_axis(const std::vector<std::pair<Size*, Size>>& places, FreeAxis axis, int64_t size,
                const Test& test) {
    std::vector<Size> before;
    for (auto [place, wanted] : places) {
      wanted.axis = static_cast<int>(model_.axes.size());
      before.push_back(std::exchange(*place, wanted));
    }
    model_.axes.push_back(axis);
    sizes_.push_back(size);
    if (test()) return true;
    for (std::size_t i = 0; i < places.size(); ++i) *places[i].first = before[i];
    model_.axes.pop_back();
    sizes_.pop_back();
    return false;
  }

  static std::vector<std::pair<Size*, Size>> as(const Group& group, Size size = {}) {
    std::vector<std::pair<Size*, Size>> places;
    for (const Place& place : group) places.emplace_back(place.size, size);
    return places;
  }

  // One size may be taken by chance, as a multiple of something.
  bool takes_neighbours(int64_t size, int64_t step) const {
    return ask(size + step) &&
           (ask(size - step > 1 ? size - step : size + 2 * step) || ask(size + 2 * step));
  }

  void shrink_newest() {
    const int64_t step = model_.axes.back().step;
    for (int64_t size = (kSmall + step - 1) / step * step; size < sizes_.back(); size *= 2) {
      if (ask(size)) sizes_.back() = size;
    }
  }

  bool free(const Group& group, int64_t size, int64_t step = 1) {
    if (!try_axis(as(group), {size, step, step}, size,
                  [&] { return takes_neighbours(size, step); }))
      return false;
    shrink_newest();
    return true;
  }

  // Whether these places are an axis of their own, and not merely cut to the length of others.
  bool stands_alone(const Group& part, const Group& rest, int64_t size) const {
    const auto usual = ask(size);
    const auto larger = ask(size + 1);
    const auto smaller = size > 2 ? ask(size - 1) : ask(size + 2);
    if (!usual || !larger || !smaller ||
        (larger->shapes == usual->shapes) != (smaller->shapes == usual->shapes))
      return false;
    // A kernel may count on two tensors of one shape to stay so, unless the results show the
    // difference.
    const auto has_same_shape = [&](const Place& a) {
      return std::ranges::any_of(rest, [&](const Place& b) {
        return a.dim == b.dim &&
               model_.tensors[a.tensor].sample.shape == model_.tensors[b.tensor].sample.shape;
      });
    };
    return larger->shapes != usual->shapes || std::ranges::none_of(part, has_same_shape);
  }

  // Takes one subset out of the group, the smallest that stands alone.
  bool free_a_subset(Group& group, int64_t example, int64_t size) {
    const auto is_a_number = [](const Place& place) { return place.tensor < 0; };
    if (group.size() > kMostSplit || std::ranges::any_of(group, is_a_number)) return false;
    std::vector<unsigned> subsets((1U << group.size()) - 2);
    std::iota(subsets.begin(), subsets.end(), 1);
    std::ranges::stable_sort(subsets, {}, [](unsigned each) { return std::popcount(each); });
    for (const unsigned subset : subsets) {
      std::array<Group, 2> sides;
      for (std::size_t i = 0; i < group.size(); ++i) sides.at(subset >> i & 1).push_back(group[i]);
      if (!try_axis(as(sides[1]), {example}, size,
                    [&] { return stands_alone(sides[1], sides[0], size); }))
        continue;
      group = sides[0];
      return true;
    }
    return false;
  }

  void split(Group group) {
    const int64_t example = model_.axes.back().example;
    const int64_t size = sizes_.back();
    while (free_a_subset(group, example, size)) {
    }
  }

  void free_subsets(Group& group, int64_t size) {
    while (free_a_subset(group, size, size)) shrink_newest();
  }

  // Such as 2*H beside H, or B+1 beside B.
  void free_related(std::map<int64_t, Group, std::greater<>>& stuck) {
    for (auto base = stuck.rbegin(); base != stuck.rend();) {
      const int64_t size = base->first;
      std::vector<Dims> guesses(1);
      for (const auto& [other, group] : stuck) {
        if (other == size || (other % size != 0 && other != size + 1)) continue;
        guesses.front().push_back(other);
        guesses.push_back({other});
      }
      std::ranges::rotate(guesses, guesses.begin() + 1);
      const auto found = std::ranges::find_if(guesses, [&](const Dims& others) {
        auto places = as(base->second);
        for (const int64_t other : others)
          std::ranges::copy(as(stuck.at(other), {.addend = other % size, .factor = other / size}),
                            std::back_inserter(places));
        return !others.empty() &&
               try_axis(places, {size}, size, [&] { return takes_neighbours(size, 1); });
      });
      if (found == guesses.end()) {
        ++base;
        continue;
      }
      shrink_newest();
      for (const int64_t other : *found) stuck.erase(other);
      stuck.erase(size);
      base = stuck.rbegin();
    }
  }

  Model& model_;
  const Oracle& oracle_;
  Dims sizes_;  // at which the axes stand while others are tried
};

}  // namespace

void find_axes(Model& model, const std::set<int64_t>& pinned, const Oracle& oracle) {
  AxisFinder(model, oracle).find(pinned);
}

}  // namespace opgate::learning
