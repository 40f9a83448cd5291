#include "engine/learning/causes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <set>

#include "engine/learning/drawing.h"
#include "engine/learning/shapes.h"

namespace opgate::learning {
namespace {

constexpr std::size_t kMostTrials = 150;
// More lengths than these make no label.
constexpr std::size_t kMostSpelled = 12;
constexpr int64_t kMostSingled = 24;
// Of a trial, unless the failing probe is nearly as large.
constexpr int64_t kMostTried = 1 << 19;
constexpr int64_t kLongestPair = 512;

using enum Need::Kind;

bool is_power_of_two(int64_t size) { return std::has_single_bit(static_cast<uint64_t>(size)); }

class CauseFinder {
 public:
  CauseFinder(const Model& model, Departure failing, uint64_t key,
              const std::function<Reaction(const Departure&)>& run)
      : model_(model), key_(key), run_(run), now_(std::move(failing)) {}

  // A fault near the limit of what is seen needs many elements, until smaller sizes make it gross.
  Cause find() {
    const Cause cause = find_once();
    const bool is_refuted = std::ranges::any_of(cause.needs, [&](const Need& need) {
      return std::ranges::any_of(need.passes, [&](int64_t size) {
        return reacts({need.axis, need.tensor, need.entry}, size, Reaction::fails);
      });
    });
    return is_refuted ? find_once() : cause;
  }

 private:
  Cause find_once() {
    for (const Departure& part : now_.parts()) attempt(now_.without(part));
    const Departure needed = now_;
    Cause cause{.changes = needed};
    cause.changes.sizes.clear();
    cause.changes.lengths.clear();
    const std::set<std::string> settled = note_parted_axes(cause.needs);
    spell_lengths();
    std::erase_if(cause.changes.patterns,
                  [&](const auto& each) { return now_.lengths.contains(each.first); });
    // What the probe has not moved is as in the example, unless even the base fails.
    const auto may_matter = [&](const Number& number) {
      if (number.tensor >= 0)
        return cause.changes == Departure() || needed.patterns.contains(number.tensor);
      const FreeAxis& axis = model_.axis(number.axis);
      return !settled.contains(axis.name) && (needed.sizes.contains(axis.name) ||
                                              (needed == Departure() && axis.base != axis.example));
    };

    // The lengths go first, since the axes must leave room for them.
    for (const Number& number : numbers()) {
      if (may_matter(number) || number.tensor >= 0) lower(number, /*exactly=*/may_matter(number));
    }
    for (const Number& number : numbers()) {
      if (auto need = may_matter(number) ? need_of(number) : std::nullopt)
        cause.needs.push_back(std::move(*need));
    }
    for (const Number& number : numbers()) {
      if (number.tensor < 0 && !may_matter(number)) lower(number, /*exactly=*/false);
    }
    cause.smallest = now_;
    return cause;
  }

  struct Number {
    std::string axis;
    int tensor = -1;
    std::size_t entry = 0;
  };

  std::vector<Number> numbers() const {
    std::vector<Number> found;
    for (const auto& [place, lengths] : now_.lengths) {
      for (std::size_t entry = 0; entry < lengths.size(); ++entry)
        found.push_back({"", place, entry});
    }
    for (const FreeAxis& axis : model_.axes) found.push_back({axis.name});
    return found;
  }

  int64_t value_of(const Number& number) const {
    return number.tensor < 0 ? now_.sizes_in(model_).at(number.axis)
                             : now_.lengths.at(number.tensor)[number.entry];
  }

  // The axis that bounds some lengths follows them, or makes room for them.
  void follow_lengths(Departure& departure, int place) const {
    const TensorModel& tensor = model_.tensors[place];
    const Dims& lengths = departure.lengths.at(place);
    if (tensor.bound.empty() || lengths.empty()) return;
    const AxisExpression bound(tensor.bound);
    const bool is_sum = tensor.content > Content::lengths;
    const int64_t wanted =
        is_sum ? std::reduce(lengths.begin(), lengths.end()) : std::ranges::max(lengths);
    const AxisSizes sizes = departure.sizes_in(model_);
    if (bound.names().empty() || (!is_sum && bound.at(sizes) >= wanted)) return;
    // Of pages and their size, the count grows. It is an axis of a table.
    const std::vector<std::string> names = bound.names();
    const auto of_table = std::ranges::find_if(names, [&](const std::string& name) {
      return std::ranges::any_of(model_.tensors, [&](const TensorModel& each) {
        return each.is_whole() && each.has_axis(name);
      });
    });
    const std::string& name = of_table != names.end() ? *of_table : names.front();
    departure.sizes[name] = bound.solved_for(name, wanted, sizes);
  }

  Departure with(const Number& number, int64_t value) const {
    Departure other = now_;
    if (number.tensor < 0) {
      other.sizes[number.axis] = value;
    } else {
      other.lengths.at(number.tensor)[number.entry] = value;
      follow_lengths(other, number.tensor);
    }
    return other;
  }

  Reaction trial(const Departure& departure) {
    const std::string label = label_of(model_, departure);
    if (trials_.contains(label)) return trials_.at(label);
    const bool is_legal = std::ranges::all_of(departure.sizes, [&](const auto& size) {
      return size.second == model_.axis(size.first).legal(size.second) ||
             size.second == now_.sizes_in(model_).at(size.first);
    });
    const bool is_too_large = model_.elements_at(departure.sizes_in(model_)) >
                              std::max(kMostTried, 4 * model_.elements_at(now_.sizes_in(model_)));
    if (!is_legal || is_too_large || trials_.size() >= kMostTrials ||
        !draw(model_, departure, key_))
      return Reaction::unknown;
    return trials_[label] = run_(departure);
  }

  bool attempt(const Departure& departure) {
    // There it could fail for another cause.
    if (invites_broadcast(model_, departure.sizes_in(model_))) return false;
    const bool fails = trial(departure) == Reaction::fails;
    if (fails) now_ = departure;
    return fails;
  }

  // Those that pass at either one's size. Returns their names.
  std::set<std::string> note_parted_axes(std::vector<Need>& needs) {
    const AxisSizes sizes = now_.sizes_in(model_);
    for (const auto& [first, second] : model_.parted_axes(sizes)) {
      // The work may grow with their product, so both are not made as long as one may be.
      const auto passes_at = [&, axes = std::array{first, second}](int64_t size) {
        size = std::min(size, std::max(kLongestPair, model_.axis(axes[0]).base));
        return trial(now_.with({.sizes = {{axes[0], size}, {axes[1], size}}})) == Reaction::passes;
      };
      if (!passes_at(sizes.at(second)) || !passes_at(sizes.at(first))) continue;
      needs.push_back({.axis = first, .kind = unlike, .other = second});
      return {first, second};
    }
    return {};
  }

  void spell_lengths() {
    const Departure unspelled = now_;
    const auto drawn = draw(model_, now_, key_);
    for (int place = 0; drawn && place < std::ssize(model_.tensors); ++place) {
      const TensorModel& tensor = model_.tensors[place];
      if (!tensor.has_lengths() || tensor.twin >= 0) continue;
      now_.patterns.erase(place);
      now_.lengths[place] = drawn->lengths[place];
    }
    for (const auto& entry : Departure(now_).lengths) keep_one_length(entry.first);
    if (std::ranges::any_of(now_.lengths,
                            [](const auto& each) { return each.second.size() > kMostSpelled; }))
      now_ = unspelled;
  }

  // One sequence alone, or else two neighbours.
  void keep_one_length(int place) {
    const Departure all = now_;
    const TensorModel& tensor = model_.tensors[place];
    if (tensor.axes.size() != 1 || AxisExpression(tensor.axes.front()).names().size() != 1) return;
    const AxisExpression count(tensor.axes.front());
    const auto total = std::ssize(all.lengths.at(place));
    for (int64_t kept = 1; kept < std::min<int64_t>(total, 3); ++kept) {
      for (int64_t first = 0; first + kept <= std::min(total, kMostSingled); ++first) {
        Departure few = all;
        for (auto& [other, lengths] : few.lengths) {
          if (std::ssize(lengths) != total) continue;
          lengths = Dims(lengths.begin() + first, lengths.begin() + first + kept);
          follow_lengths(few, other);
        }
        few.sizes[count.names().front()] = count.solved_for(
            count.names().front(), kept + (tensor.content == Content::offsets ? 1 : 0), {});
        if (attempt(few)) return;
      }
    }
  }

  void lower(const Number& number, bool exactly) {
    const int64_t size = value_of(number);
    const int64_t step = number.tensor < 0 ? model_.axis(number.axis).step : 1;
    int64_t below = 0;
    for (int64_t power = 1; power * step < size; power *= 2) {
      for (const int64_t other : {power * step, (power + (exactly ? 1 : 0)) * step}) {
        if (other >= size || other <= below) continue;
        if (!attempt(with(number, other))) {
          below = other;
          continue;
        }
        if (exactly) bisect(number, below, step);
        return;
      }
    }
    if (exactly) bisect(number, below, step);
  }

  // Between a size that does not fail and the present one. That only pays where all above it fail.
  void bisect(const Number& number, int64_t below, int64_t step) {
    if (value_of(number) - step <= below || !attempt(with(number, value_of(number) - step))) return;
    while (value_of(number) - below > step) {
      const int64_t middle = (value_of(number) + below) / 2 / step * step;
      if (!attempt(with(number, middle))) below = middle;
    }
  }

  // Nothing if the number makes no difference.
  std::optional<Need> need_of(const Number& number) {
    const int64_t size = value_of(number);
    const FreeAxis axis = number.tensor < 0 ? model_.axis(number.axis) : FreeAxis{.base = 16};
    const int64_t step = axis.step;
    const auto passes = [&](int64_t other) { return reacts(number, other, Reaction::passes); };
    const auto fails = [&](int64_t other) { return reacts(number, other, Reaction::fails); };
    Need need{number.axis, number.tensor, number.entry, equal, size};
    if (passes(size - step)) need.passes.push_back(size - step);
    if (passes(size + step)) {
      need.passes.push_back(size + step);
      const int64_t next = size + step;
      if (is_power_of_two(next) && fails(2 * next - step) && passes(2 * next) && fails(3 * next)) {
        need.kind = no_power_of_two;
      } else if (size > step && fails(2 * size) && !passes(3 * size)) {
        need.kind = multiple;
      }
      return need;
    }
    if (!fails(size + step) && need.passes.empty())
      return size == 0 ? std::optional(need) : std::nullopt;
    // Does it pass at a whole number of tiles, such as the base has?
    const int64_t round = axis.base > size ? axis.base : (size / axis.base + 1) * axis.base;
    if (passes(round)) return need_of_a_tile(number, std::move(need), round, step);
    need.kind = at_least;
    return need.passes.empty() ? std::nullopt : std::optional(need);
  }

  bool reacts(const Number& number, int64_t size, Reaction wanted) {
    return size > 0 && trial(with(number, size)) == wanted;
  }

  // It passes at `round`, which is above the size that fails.
  Need need_of_a_tile(const Number& number, Need need, int64_t round, int64_t step) {
    const auto passes = [&](int64_t other) { return reacts(number, other, Reaction::passes); };
    const int64_t size = need.number;
    int64_t tile = size + step;
    while (tile < round && (round % tile != 0 || !passes(tile))) tile += step;
    if (size > 2 * step && passes(size - step) && passes(2 * (size - step))) tile = size - step;
    if (!reacts(number, tile + step, Reaction::fails)) {
      need.kind = at_most;
      need.number = last_failing(number, size, tile, step);
      need.passes = {need.number + step};
      return need;
    }
    need.kind = reacts(number, 2 * tile, Reaction::fails) ? unequal : no_multiple;
    need.number = tile;
    if (std::ranges::count(need.passes, tile) == 0) need.passes.push_back(tile);
    return need;
  }

  int64_t last_failing(const Number& number, int64_t low, int64_t high, int64_t step) {
    while (high - low > step) {
      const int64_t middle = (low + high) / 2 / step * step;
      (trial(with(number, middle)) == Reaction::fails ? low : high) = middle;
    }
    return low;
  }

  const Model& model_;
  uint64_t key_;
  const std::function<Reaction(const Departure&)>& run_;
  Departure now_;
  std::map<std::string, Reaction> trials_;
};

std::string subject_of(const Model& model, const Need& need) {
  if (need.tensor < 0) {
    const std::string code = model.code_for(need.axis);
    return code.empty() ? need.axis : "`" + code + "`";
  }
  const TensorModel& tensor = model.tensors[need.tensor];
  return tensor.content <= Content::counts
             ? fmt::format("`{}[{}]`", tensor.name, need.entry)
             : fmt::format("length {} of `{}`", need.entry, tensor.name);
}

}  // namespace

bool Need::holds_for(int64_t size, const AxisSizes& sizes) const {
  if (kind == unlike || kind == unequal) return size != (kind == unlike ? sizes.at(other) : number);
  if (kind == no_power_of_two) return size > 0 && !is_power_of_two(size);
  if (kind == multiple || kind == no_multiple)
    return size > 0 && (size % number == 0) == (kind == multiple);
  return size == number || kind == (size > number ? at_least : at_most);
}

bool Cause::covers(const Model& model, const Departure& probe, uint64_t key) const {
  const auto drawn = draw(model, probe, key);
  const AxisSizes sizes = probe.sizes_in(model);
  // One wrong value of an argument stands for its others.
  Departure missing = changes.without(probe);
  std::erase_if(missing.values,
                [&](const auto& each) { return probe.values.contains(each.first); });
  return drawn && missing == Departure() && std::ranges::all_of(needs, [&](const Need& need) {
           if (need.tensor < 0) return need.holds_for(sizes.at(need.axis), sizes);
           return std::ranges::any_of(drawn->lengths[need.tensor], [&](int64_t length) {
             return need.holds_for(length, sizes);
           });
         });
}

std::string Cause::sentence(const Model& model) const {
  constexpr std::array kForms{"{} is {}",
                              "{} is {} or more",
                              "{} is {} or less",
                              "{} is a multiple of {}",
                              "{} is no multiple of {}",
                              "{} differs from {}",
                              "{} is not {}",
                              "{} is no power of two"};
  Departure at_example = changes;
  at_example.sizes = model.sizes(&FreeAxis::example);
  std::vector<std::string> clauses;
  if (changes != Departure()) clauses.push_back(differences_of(model, at_example));
  for (const Need& need : needs)
    clauses.push_back(fmt::format(
        fmt::runtime(kForms.at(static_cast<std::size_t>(need.kind))), subject_of(model, need),
        need.kind == unlike ? subject_of(model, {need.other}) : std::to_string(need.number)));
  if (clauses.empty())
    return "fails on data that is drawn like the example's, at all sizes that were tried";
  std::string text = fmt::format("fails when {}", fmt::join(clauses, ", and "));
  if (needs.size() == 1 && !needs.front().passes.empty())
    text += fmt::format("; passes at {}", fmt::join(needs.front().passes, " and "));
  return text;
}

std::string Cause::assumption(const Model& model) const {
  constexpr std::array kForms{"{} != {}",     "{} < {}",  "{} > {}",  "{} % {} != 0",
                              "{} % {} == 0", "{} == {}", "{} == {}", "{0} & ({0} - 1) == 0"};
  std::vector<std::string> clauses;
  for (const Need& need : changes == Departure() ? needs : std::vector<Need>()) {
    const TensorModel* tensor = need.tensor < 0 ? nullptr : &model.tensors[need.tensor];
    std::string code = tensor == nullptr ? model.code_for(need.axis) : tensor->name;
    if (tensor != nullptr && tensor->content > Content::counts) code += ".diff()";
    if (code.empty() || (tensor != nullptr && tensor->content > Content::offsets)) return "";
    const std::string other =
        need.kind == unlike ? model.code_for(need.other) : std::to_string(need.number);
    if (other.empty()) return "";
    code = fmt::format(fmt::runtime(kForms.at(static_cast<std::size_t>(need.kind))), code, other);
    if (tensor != nullptr) code = fmt::format("({}).all()", code);
    if (std::ranges::count(clauses, code) == 0) clauses.push_back(code);
  }
  return fmt::format("{}", fmt::join(clauses, " or "));
}

std::string Cause::skip_word(const Model& model) const {
  if (changes == Departure())
    return needs.empty() || needs.front().tensor >= 0 ? std::string(kDrawn) : needs.front().axis;
  if (changes.poisons_unread) return std::string(kUnread);
  const std::string label = label_of(model, changes.parts().front());
  return label.substr(0, label.find('='));
}

Cause cause_of(const Model& model, const Departure& failing, uint64_t key,
               const std::function<Reaction(const Departure&)>& run) {
  return CauseFinder(model, failing, key, run).find();
}

}  // namespace opgate::learning
