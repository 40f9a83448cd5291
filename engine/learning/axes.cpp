#include "engine/learning/axes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

namespace opgate::learning {
namespace {

// Of a group whose every subset is tried, and of one that is split at all.
constexpr std::size_t kAllSubsets = 7, kMostSplit = 32;
// While other axes are tried, one that has been found has this size, which makes each call cheap.
constexpr int64_t kSmall = 6;
constexpr int64_t kMostStep = 256;

// Where the example has a size.
struct Place {
  std::string* text;
  int tensor = -1;  // none for a number, or for the sum of some lengths
  std::size_t dim = 0;
  bool is_number = false;
};
using Group = std::vector<Place>;
using Groups = std::map<int64_t, Group, std::greater<>>;
// The places' new texts, in which % stands for the new axis.
using Guess = std::vector<std::pair<std::string*, std::string>>;

Guess guess_of(const Group& group, const std::string& text = "%") {
  Guess guess;
  for (const Place& place : group) guess.emplace_back(place.text, text);
  return guess;
}

Guess operator+(Guess first, const Guess& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string replaced(std::string text, const std::string& old, const std::string& with) {
  for (std::size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += with.size())
    text.replace(at, old.size(), with);
  return text;
}

std::string times(int64_t factor, const std::string& text) {
  return factor == 1 ? text : fmt::format("{}*{}", factor, text);
}

class AxisFinder {
 public:
  AxisFinder(Model& model, const Teacher& teacher) : model_(model), teacher_(teacher) {}

  void find(const std::set<int64_t>& pinned) {
    Groups all = groups();
    std::erase_if(all,
                  [&](const auto& each) { return each.first < 1 || pinned.contains(each.first); });
    for (std::size_t axis = 0, count = model_.axes.size(); axis < count; ++axis)
      join_declared(axis, all[model_.axes[axis].example]);
    Groups stuck;
    for (auto& [size, group] : all) {
      if (size > 1 && !group.empty()) free_group(size, group);
      if (size > 1 && !group.empty()) stuck[size] = group;
    }
    while (free_related(stuck)) {
    }
    for (const auto& [size, group] : stuck) {
      for (int64_t step = 2; step <= std::min(size, kMostStep); ++step) {
        if (size % step == 0 && has_dims(group) && free(guess_of(group), size, step)) break;
      }
    }
    free_batch_of_one(all[1]);
    for (const FreeAxis& whole : model_.axes) {
      for (const FreeAxis& blocks : model_.axes) tie_count_of_blocks(whole, blocks);
    }
    name_axes();
  }

 private:
  Groups groups() {
    Groups found;
    const auto add = [&](const Place& place) {
      if (!place.text->empty() && AxisExpression(*place.text).names().empty())
        found[AxisExpression(*place.text).at({})].push_back(place);
    };
    const auto& declared = teacher_.lesson().declarations.tensors;
    for (int place = 0; place < std::ssize(model_.tensors); ++place) {
      TensorModel& tensor = model_.tensors[place];
      if (tensor.content > Content::lengths) add({&tensor.bound});
      const auto own = declared.find(tensor.name);
      if (tensor.content == Content::given ||
          (own != declared.end() && own->second.axes == tensor.axes))
        continue;
      for (std::size_t dim = 0; dim < tensor.axes.size(); ++dim) {
        if (tensor.content != Content::table || tensor.along[dim] != Along::fixed)
          add({&tensor.axes[dim], place, dim});
      }
    }
    for (Tie& tie : model_.ties) add({.text = &tie.size, .is_number = true});
    return found;
  }

  static bool has_dims(const Group& group) {
    return std::ranges::any_of(group, [](const Place& place) { return place.tensor >= 0; });
  }

  std::optional<Answer> ask(const std::string& axis, int64_t size) const {
    return teacher_.ask(model_, Departure{.sizes = {{axis, size}}});
  }
  // With the newest axis at that size.
  std::optional<Answer> ask(int64_t size) const { return ask(model_.axes.back().name, size); }

  // Keeps the new texts if the test holds.
  template <class Test>
  static bool attempt(const Guess& guess, const std::string& axis, const Test& test) {
    std::vector<std::string> before;
    for (const auto& [place, text] : guess)
      before.push_back(std::exchange(*place, replaced(text, "%", axis)));
    if (test()) return true;
    for (std::size_t i = 0; i < guess.size(); ++i) *guess[i].first = before[i];
    return false;
  }

  // The answer while the places have these texts.
  std::optional<Answer> ask_with(const Guess& guess, const Departure& departure = {}) const {
    std::optional<Answer> answer;
    attempt(guess, "", [&] {
      answer = teacher_.ask(model_, departure);
      return false;
    });
    return answer;
  }

  template <class Test>
  bool try_axis(const Guess& guess, FreeAxis axis, const Test& test) {
    axis.name = fmt::format("_{}_", model_.axes.size());
    model_.axes.push_back(axis);
    if (attempt(guess, axis.name, test)) return true;
    model_.axes.pop_back();
    return false;
  }

  // One size may be taken by chance, as a multiple of something, so two are tried.
  bool takes_others(const FreeAxis& axis) const {
    const int64_t small = axis.legal(kSmall);
    return std::ranges::any_of(std::array{small, axis.example + axis.step}, [&](int64_t size) {
      const int64_t second = size + (size + axis.step == axis.example ? 3 : 1) * axis.step;
      return (size != axis.example || ask(axis.name, second + axis.step)) &&
             ask(axis.name, second) && ask(axis.name, size);
    });
  }

  void shrink(FreeAxis& axis) const {
    for (int64_t size = axis.legal(kSmall); size < axis.base; size = axis.legal(2 * size)) {
      if (ask(axis.name, size)) axis.base = size;
    }
  }

  bool free(const Guess& guess, int64_t size, int64_t step = 1) {
    if (!try_axis(guess, {.example = size, .base = size, .low = step, .step = step},
                  [&] { return takes_others(model_.axes.back()); }))
      return false;
    shrink(model_.axes.back());
    return true;
  }

  bool is_heeded(const Place& number) const {
    return !are_alike(ask_with({}), ask_with(guess_of({number}, *number.text + "-1")));
  }

  // Leaves in the group what stays a constant.
  void free_group(int64_t size, Group& group) {
    // A number that the reference heeds may equal a size by chance.
    Group rest = group;
    std::erase_if(rest, [&](const Place& place) { return place.is_number && is_heeded(place); });
    for (Group each : rest.size() < group.size() ? std::vector<Group>{rest, group}
                                                 : std::vector<Group>(1, group)) {
      if (!has_dims(each) || !free(guess_of(each), size)) continue;
      const FreeAxis whole = model_.axes.back();
      while (free_a_subset(each, whole)) {
      }
      split_off_ratio(each, whole);
      group.clear();
      return;
    }
    while (free_a_subset(group, {.example = size, .base = size})) shrink(model_.axes.back());
  }

  // The undeclared places of an axis' size may be on it.
  void join_declared(std::size_t place, Group& group) {
    const FreeAxis axis = model_.axes[place];
    const auto is_taken = [&] {
      return std::ranges::any_of(
          std::array{kSmall + 1, 2 * axis.example, axis.example / 2}, [&](int64_t size) {
            return axis.legal(size) != axis.example && ask(axis.name, axis.legal(size));
          });
    };
    std::vector<uint64_t> subsets = subsets_of(group);
    subsets.insert(subsets.begin(), ~uint64_t{0});
    for (const uint64_t subset :
         group.empty() || axis.example < 2 ? std::vector<uint64_t>() : subsets) {
      auto [rest, joined] = sides_of(group, subset);
      if (!attempt(guess_of(joined), axis.name, is_taken)) continue;
      while (free_a_subset(joined, axis)) {
      }
      group = rest;
      break;
    }
    shrink(model_.axes[place]);
  }

  // The smallest first, and without the whole.
  std::vector<uint64_t> subsets_of(const Group& group) const {
    const std::size_t count = group.size();
    if (count > kMostSplit ||
        !std::ranges::all_of(group, [](const Place& place) { return place.tensor >= 0; }))
      return {};
    std::set<uint64_t> subsets;
    for (uint64_t each = 1; count <= kAllSubsets && each >> count == 0; ++each)
      subsets.insert(each);
    // Of many places only these: one, two, and those that are as far from the start or the end.
    std::map<std::ptrdiff_t, uint64_t> alike;
    for (std::size_t i = 0; i < count; ++i) {
      for (std::size_t j = 0; j <= i; ++j) subsets.insert(uint64_t{1} << i | uint64_t{1} << j);
      const auto dim = static_cast<std::ptrdiff_t>(group[i].dim);
      alike[dim] |= uint64_t{1} << i;
      alike[dim - std::ssize(model_.tensors[group[i].tensor].shape)] |= uint64_t{1} << i;
    }
    for (const auto& each : alike) subsets.insert(each.second);
    subsets.erase((uint64_t{1} << count) - 1);
    std::vector<uint64_t> sorted(subsets.begin(), subsets.end());
    std::ranges::stable_sort(sorted, {}, [](uint64_t each) { return std::popcount(each); });
    return sorted;
  }

  static std::array<Group, 2> sides_of(const Group& group, uint64_t subset) {
    std::array<Group, 2> sides;
    for (std::size_t i = 0; i < group.size(); ++i)
      sides.at(subset >> i % 64 & 1).push_back(group[i]);
    return sides;
  }

  // Whether these places are an axis of their own, and not merely cut to the length of others.
  bool stands_alone(const Group& part, const Group& rest, int64_t size) const {
    auto larger = ask(size + 1);
    // With more queries than keys, a causal mask may leave a row with nothing but NaN.
    const auto drawn =
        larger ? std::nullopt : draw(model_, {.sizes = {{model_.axes.back().name, size + 1}}}, 0);
    if (const auto any = drawn ? teacher_.run(model_, *drawn) : std::nullopt;
        any && std::ranges::any_of(any->values, [](double x) { return std::isnan(x); }))
      larger = any;
    const auto smaller = !larger ? std::nullopt : ask(size > 2 ? size - 1 : size + 2);
    const auto usual = !smaller ? std::nullopt : ask(size);
    if (!usual || !larger || !smaller ||
        (larger->shapes == usual->shapes) != (smaller->shapes == usual->shapes))
      return false;
    // A kernel may count on two tensors to be alike there, unless the results show the difference.
    const auto has_its_like = [&](const Place& a) {
      return std::ranges::any_of(rest, [&](const Place& b) {
        return a.dim == b.dim &&
               model_.tensors[a.tensor].shape.size() == model_.tensors[b.tensor].shape.size();
      });
    };
    return larger->shapes != usual->shapes || std::ranges::none_of(part, has_its_like);
  }

  // Takes one subset out of the group, the smallest that stands alone.
  bool free_a_subset(Group& group, const FreeAxis& whole) {
    for (const uint64_t subset : subsets_of(group)) {
      const std::array<Group, 2> sides = sides_of(group, subset);
      if (!try_axis(guess_of(sides[1]), {.example = whole.example, .base = whole.base},
                    [&] { return stands_alone(sides[1], sides[0], whole.base); }))
        continue;
      group = sides[0];
      return true;
    }
    return false;
  }

  bool free_ratio(const Guess& guess, int64_t ratio) {
    if (!try_axis(guess, {.example = ratio, .base = ratio, .is_ratio = true},
                  [&] { return ask(ratio == 3 ? 5 : 3) && ask(ratio == 2 ? 4 : 2); }))
      return false;
    shrink(model_.axes.back());
    return true;
  }

  // As where the example has as many heads of queries as of keys.
  void split_off_ratio(const Group& group, const FreeAxis& whole) {
    for (const uint64_t subset : subsets_of(group)) {
      const Group part = sides_of(group, subset)[1];
      if (part.size() > 2 || part.front().tensor > 0 || model_.tensors[0].shape.size() < 3)
        continue;
      const auto is_a_ratio = [&] {
        const auto thrice = ask(3);
        const auto usual = thrice ? ask(1) : std::nullopt;
        // Any other size would be taken too, if it were merely cut or repeated to fit.
        return usual && thrice && thrice->shapes != usual->shapes && ask(2) &&
               !ask_with(guess_of(part, std::to_string(whole.base + 1)));
      };
      if (try_axis(guess_of(part, "%*" + whole.name), {.example = 1, .base = 1, .is_ratio = true},
                   is_a_ratio))
        return;
    }
  }

  // Such as 2*H beside H, or B+1 beside B. Says whether it found any.
  bool free_related(Groups& stuck) {
    for (auto base = stuck.rbegin(); base != stuck.rend(); ++base) {
      const int64_t size = base->first;
      Dims related;
      for (const auto& [other, group] : stuck) {
        if (other != size && (other % size == 0 || other == size + 1) && related.size() < 4)
          related.push_back(other);
      }
      std::vector<unsigned> subsets((1U << related.size()) - 1);
      std::iota(subsets.begin(), subsets.end(), 1);
      std::ranges::stable_sort(subsets, {}, [](unsigned each) { return std::popcount(each); });
      for (const unsigned subset : has_dims(base->second) ? subsets : std::vector<unsigned>()) {
        Dims others;
        for (std::size_t i = 0; i < related.size(); ++i) {
          if ((subset >> i & 1) != 0) others.push_back(related[i]);
        }
        if (relate(stuck, size, others)) return true;
      }
    }
    return false;
  }

  bool relate(Groups& stuck, int64_t size, const Dims& others) {
    Guess guess = guess_of(stuck.at(size));
    int64_t ratio = 0;
    for (const int64_t other : others) {
      guess =
          guess + guess_of(stuck.at(other), other % size == 0 ? times(other / size, "%") : "%+1");
      if (other % size == 0) ratio = std::gcd(ratio, other / size);
    }
    if (!free(guess, size)) return false;
    // The factor may be an axis too, with or without the places that have its size.
    guess.clear();
    for (const int64_t other : others) {
      if (other % size == 0)
        guess = guess + guess_of(stuck.at(other),
                                 times(other / size / ratio, "%*" + model_.axes.back().name));
    }
    for (const int64_t other : others) stuck.erase(other);
    stuck.erase(size);
    if (ratio > 1 && !free_ratio(guess, ratio) && stuck.contains(ratio) &&
        free(guess + guess_of(stuck.at(ratio)), ratio))
      stuck.erase(ratio);
    return true;
  }

  // A reference may take more scales than there are blocks, and cut them off.
  void tie_count_of_blocks(const FreeAxis& whole, const FreeAxis& blocks) {
    if (blocks.is_declared || blocks.example < 2 || whole.example < 8 * (blocks.example - 1))
      return;
    const auto block = static_cast<int64_t>(std::bit_ceil(
        static_cast<uint64_t>((whole.example + blocks.example - 1) / blocks.example)));
    const auto takes = [&](int64_t size, int64_t count) {
      return teacher_.ask(model_, Departure{.sizes = {{whole.name, size}, {blocks.name, count}}})
          .has_value();
    };
    if (block < 8 || block > kMostStep || (whole.example + block - 1) / block != blocks.example ||
        takes(2 * block + 1, 2) || !takes(2 * block, 2) || !takes(2 * block + 1, 3))
      return;
    const std::string count = fmt::format("({}+{})/{}", whole.name, block - 1, block);
    for (TensorModel& tensor : model_.tensors) {
      for (std::string& axis : tensor.axes)
        axis =
            axis == blocks.name ? count : replaced(axis, blocks.name, fmt::format("({})", count));
    }
  }

  // Any other size of 1 may be a broadcast that the kernel counts on.
  void free_batch_of_one(Group group) {
    std::erase_if(group, [&](const Place& place) {
      const TensorModel* tensor = place.tensor < 0 ? nullptr : &model_.tensors[place.tensor];
      return tensor == nullptr || place.dim > 0 ||
             (element_count(tensor->shape) == 1 && !tensor->is_whole());
    });
    const auto is_packed = [](const TensorModel& each) { return each.content > Content::lengths; };
    if (group.empty() || group.front().tensor != 0 ||
        std::ranges::any_of(model_.tensors, is_packed))
      return;
    const Dims& first = model_.tensors.front().shape;
    const auto is_surely_on_it = [&](const Place& place) {
      const TensorModel& tensor = model_.tensors[place.tensor];
      const bool is_needed =
          !ask_with(guess_of({place}, "1"), {.sizes = {{model_.axes.back().name, 3}}});
      return is_needed || (tensor.content == Content::noise && !tensor.triangle &&
                           (tensor.shape == first ||
                            (tensor.shape.size() >= 3 && tensor.shape.size() + 1 >= first.size())));
    };
    try_axis(guess_of(group), {.example = 1, .base = 1}, [&] {
      const auto usual = ask(1);
      const auto more = ask(3);
      return usual && more && (usual->shapes != more->shapes || usual->shapes.empty()) && ask(2) &&
             std::ranges::all_of(group, is_surely_on_it);
    });
  }

  // In the order in which the tensors have them, by letters that nothing else is called.
  void name_axes() {
    std::vector<std::string*> texts;
    for (TensorModel& tensor : model_.tensors) {
      for (std::string& axis : tensor.axes) texts.push_back(&axis);
      if (!tensor.bound.empty()) texts.push_back(&tensor.bound);
    }
    std::erase_if(model_.ties, [](const Tie& tie) {
      return tie.longest_of < 0 && AxisExpression(tie.size).names().empty();
    });
    for (Tie& tie : model_.ties) {
      if (tie.longest_of < 0) texts.push_back(&tie.size);
    }
    std::vector<FreeAxis> ordered;
    int number = 0;
    for (std::string* text : texts) {
      for (const std::string& old : AxisExpression(*text).names()) {
        if (std::ranges::count(ordered, old, &FreeAxis::name) > 0) continue;
        FreeAxis& axis = ordered.emplace_back(model_.axis(old));
        if (axis.is_declared) continue;
        axis.name = next_name(number);
        for (std::string* each : texts) *each = replaced(*each, old, axis.name);
      }
    }
    model_.axes = std::move(ordered);
  }

  std::string next_name(int& number) const {
    constexpr int kLetters = 26;
    for (;; ++number) {
      std::string name(1 + number / kLetters, static_cast<char>('A' + number % kLetters));
      if (std::ranges::count(model_.axes, name, &FreeAxis::name) == 0 &&
          !teacher_.lesson().call.has_argument(name)) {
        ++number;
        return name;
      }
    }
  }

  Model& model_;
  const Teacher& teacher_;
};

}  // namespace

void find_axes(Model& model, const std::set<int64_t>& pinned, const Teacher& teacher) {
  AxisFinder(model, teacher).find(pinned);
}

}  // namespace opgate::learning
