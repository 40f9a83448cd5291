#include "engine/learning/roles.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

namespace opgate::learning {
namespace {

bool writes_arguments(const Model& model) {
  return std::ranges::count(model.tensors, Role::in_place, &TensorModel::role) > 0;
}

bool is_open_vector(const TensorModel& tensor) {
  return tensor.content == Content::index && tensor.bound.empty() && tensor.shape.size() == 1 &&
         tensor.corner == tensor.shape && !tensor.padding;
}

void find_sum(const Model& model, TensorModel& tensor) {
  const std::vector<double>& values = tensor.values;
  const bool rises = std::ranges::is_sorted(values);
  const auto attempt = [&](Content content, double total) {
    if (tensor.content != Content::index || total < static_cast<double>(values.size()) - 1 ||
        total < 2 || !model.has_size(static_cast<int64_t>(total)))
      return;
    tensor.content = content;
    tensor.bound = std::to_string(static_cast<int64_t>(total));
  };

  if (rises && values.front() == 0 && values.size() > 1) attempt(Content::offsets, values.back());
  if (values.size() > 1 && (values.front() > 0 || !rises || tensor.order != Order::consecutive))
    attempt(Content::counts, std::reduce(values.begin(), values.end()));
  // Three lengths are in order by chance too often, unless there is no axis for each to be on.
  const bool may_be_lengths = std::ranges::any_of(model.tensors, [&](const TensorModel& other) {
    return other.shape.size() > 1 && other.shape.front() == tensor.shape.front() &&
           std::ranges::count(other.shape, static_cast<int64_t>(values.back())) > 0;
  });
  if (rises && values.size() > 1 && !tensor.is_constant() && !may_be_lengths)
    attempt(Content::ends, values.back());
}

// The same lengths in another notation.
bool restates(TensorModel& tensor, const TensorModel& other) {
  const Dims lengths = other.lengths_in(other.values);
  for (const Content content :
       {Content::counts, Content::offsets, Content::ends, Content::starts}) {
    Dims own = TensorModel{.content = content}.lengths_in(tensor.values);
    if (content == Content::starts) own.push_back(lengths.empty() ? 0 : lengths.back());
    const bool starts_at_zero = content == Content::offsets || content == Content::starts;
    if (own != lengths || (starts_at_zero && tensor.values.front() != 0) ||
        lengths.size() < (content == Content::starts ? 2 : 1))
      continue;
    tensor.content = content;
    tensor.bound = other.bound;
    return true;
  }
  return false;
}

class RoleFinder {
 public:
  RoleFinder(Model& model, int place, const Teacher& teacher, const AxisSizes& sizes = {})
      : model_(model),
        place_(place),
        teacher_(teacher),
        sizes_(sizes.empty() ? telling_sizes() : sizes),
        drawn_(draw_roomily()) {}

  bool find(TensorModel& tensor) {
    if (!drawn_) return false;
    const std::vector<std::string> bounds = bounds_for(tensor);
    for (const std::string& bound : bounds) {
      if (holds_twice(&RoleFinder::is_index_below, tensor, bound)) return true;
    }
    for (const std::string& bound : bounds) {
      if (!tensor.padding && holds_twice(&RoleFinder::is_length_up_to, tensor, bound)) return true;
    }
    // It is a plain number, such as a position, if one far beyond every size still tells.
    constexpr int64_t kFar = 1 << 12;
    if (!tensor.padding && with(kFar) && with(2 * kFar + 1) &&
        !are_alike(with(kFar), with(2 * kFar + 1)))
      return true;
    // So is a single one, such as a step's, that still tells just beyond them.
    int64_t beyond = 1;
    for (const TensorModel& each : model_.tensors)
      beyond = std::clamp<int64_t>(element_count(each.shape_at(sizes_)) + 1, beyond, 100);
    if (element_count(tensor.shape) == 1 && with(kFar) && with(beyond) &&
        !are_alike(with(beyond), with(kFar))) {
      tensor.content = Content::levels;
      return true;
    }
    return is_within_lengths(tensor);
  }

  bool is_ignored() { return are_alike(with(0), with(1)) && are_alike(with(1), with(2)); }

 private:
  // A limit may equal a size by chance, so it must also move with that size.
  bool holds_twice(bool (RoleFinder::*test)(TensorModel&, const std::string&), TensorModel& tensor,
                   const std::string& bound) {
    TensorModel first = tensor;
    if (!(this->*test)(first, bound)) return false;
    AxisSizes sizes = sizes_;
    for (const std::string& name : AxisExpression(bound).names())
      sizes[name] = model_.axis(name).legal(sizes.at(name) + 3);
    if (sizes != sizes_ && teacher_.ask(roomy_, Departure{.sizes = sizes})) {
      RoleFinder other(model_, place_, teacher_, sizes);
      TensorModel second = tensor;
      if (!(other.*test)(second, bound)) return false;
    }
    tensor = std::move(first);
    return true;
  }

  // Small, and unlike each other, so that one bound cannot pass for another.
  AxisSizes telling_sizes() const {
    constexpr std::array kPrimes{5, 7, 3, 11, 13, 17, 19, 23, 29, 31};
    AxisSizes sizes = model_.sizes(&FreeAxis::base);
    const Model roomy = with_repeats();
    std::size_t next = 0;
    for (const FreeAxis& axis : model_.axes) {
      AxisSizes other = sizes;
      // The sum of some lengths needs room for all of them.
      const bool is_sum = std::ranges::any_of(model_.tensors, [&](const TensorModel& each) {
        return each.content > Content::lengths && each.bound == axis.name;
      });
      int64_t size = is_sum ? 37 : 2;
      if (!is_sum && !axis.is_ratio) size = kPrimes.at(next++ % kPrimes.size());
      other[axis.name] = axis.legal(axis.step * size);
      if (teacher_.ask(roomy, Departure{.sizes = other})) sizes = other;
    }
    return sizes;
  }

  // These sizes may leave no room for distinct indices.
  Model with_repeats() const {
    Model roomy = model_;
    for (TensorModel& each : roomy.tensors) {
      each.repeats = Repeats::allowed;
      each.order = Order::any;
    }
    return roomy;
  }

  std::optional<Drawn> draw_roomily() {
    roomy_ = with_repeats();
    return draw(roomy_, {.sizes = sizes_}, 0);
  }

  // With that number in the whole tensor, and in its twins.
  const std::optional<Answer>& with(int64_t value) { return with(Dims{value}); }
  // With those in turn.
  const std::optional<Answer>& with(const Dims& values) {
    const auto [known, is_new] = answers_.try_emplace(values);
    for (int other = 0; is_new && drawn_ && other < std::ssize(model_.tensors); ++other) {
      if (other == place_ || model_.tensors[other].twin == place_)
        drawn_->data[other] = make_listed_source(model_.tensors[other].dtype,
                                                 std::vector<double>(values.begin(), values.end()));
    }
    if (is_new && drawn_) known->second = teacher_.ask(roomy_, *drawn_);
    return known->second;
  }

  // The sizes, and then the products of two, that the example's values stay within.
  std::vector<std::string> bounds_for(const TensorModel& tensor) const {
    std::vector<std::string> sizes;
    const auto add = [&](const std::string& size) {
      if (size != "1" && std::ranges::count(sizes, size) == 0) sizes.push_back(size);
    };
    for (const TensorModel& other : model_.tensors) std::ranges::for_each(other.axes, add);
    for (const auto& value : model_.values) {
      const auto* number = std::get_if<int64_t>(&value.second.value);
      if (number != nullptr && *number > 1) add(std::to_string(*number));
    }
    // What a module holds, or a reference makes, may show only in its results.
    for (const Dims& shape : teacher_.lesson().results) {
      for (const int64_t size : shape) add(std::to_string(size));
    }
    const auto factor = [](const std::string& size) {
      return size.find_first_of("+-/") == std::string::npos ? size : "(" + size + ")";
    };
    std::vector<std::string> bounds = sizes;
    for (auto first = sizes.begin(); first != sizes.end(); ++first) {
      for (auto second = first + 1; second != sizes.end(); ++second)
        bounds.push_back(factor(*first) + "*" + factor(*second));
    }
    std::erase_if(
        bounds, [&](const std::string& bound) { return at_example(bound) < tensor.sorted.back(); });
    return bounds;
  }

  double at_example(const std::string& bound) const {
    return static_cast<double>(AxisExpression(bound).at(model_.sizes(&FreeAxis::example)));
  }

  // Whether the reference counts it from the end, in any of the first places.
  bool wraps_somewhere(int64_t index, int64_t limit) {
    constexpr int64_t kPlaces = 8;
    const int64_t count = drawn_ ? element_count(drawn_->shapes[place_]) : 0;
    for (int64_t place = 0; place < std::min(count, kPlaces); ++place) {
      Dims negative(count);
      Dims positive(count);
      negative[place] = index;
      positive[place] = limit + index;
      if (are_alike(with(negative), with(positive)) && !are_alike(with(negative), with(0)))
        return true;
    }
    return false;
  }

  // An index is refused at its bound, or from there on names nothing, or nothing new.
  bool is_index_below(TensorModel& tensor, const std::string& bound) {
    const int64_t limit = AxisExpression(bound).at(sizes_);
    if (at_example(bound) == tensor.sorted.back() || !with(limit - 1)) return false;
    const bool names_nothing =
        with(limit) && are_alike(with(limit), with(-1)) && !are_alike(with(limit), with(limit - 1));
    const bool is_last = are_alike(with(limit), with(limit - 1)) && with(limit - 2) &&
                         !are_alike(with(limit - 1), with(limit - 2)) && with(0);
    if (with(limit) && !names_nothing && !is_last) return false;
    tensor.bound = bound;
    // Python takes -1 for the last, and a comparison takes any number for none.
    std::vector<int64_t> paddings{-1, -100};
    if (tensor.padding) paddings = {static_cast<int64_t>(*tensor.padding)};
    const auto known = std::ranges::find_if(paddings, [&](int64_t padding) {
      return with({padding, 0}) && (tensor.padding || !with(limit)) &&
             !are_alike(with({padding, 0}), with(0)) &&
             (limit + padding < 0 || !are_alike(with({padding, 0}), with({limit + padding, 0})));
    });
    tensor.pads_all =
        known != paddings.end() && limit + *known >= 0 && wraps_somewhere(*known, limit);
    tensor.padding =
        known != paddings.end() ? std::optional(static_cast<double>(*known)) : std::nullopt;
    return true;
  }

  // Whether the data at the end of that axis counts at the limit, but not just below it.
  bool hides_the_end(const std::string& axis, int64_t limit) {
    for (std::size_t other = 0; drawn_ && other < model_.tensors.size(); ++other) {
      const TensorModel& tensor = model_.tensors[other];
      const auto dim = std::ranges::find(tensor.axes, axis) - tensor.axes.begin();
      if (tensor.content != Content::noise || dim == std::ssize(tensor.axes)) continue;
      const Dims& shape = drawn_->shapes[other];
      std::vector<double> data = drawn_->data[other]->read_as_double({0, element_count(shape)});
      const int64_t pitch = row_major_strides(shape)[dim];
      for (int64_t i = 0; i < std::ssize(data); ++i)
        data[i] *= i / pitch % limit == limit - 1 ? 0.5 : 1;
      Drawn changed = *drawn_;
      changed.data[other] = make_listed_source(tensor.dtype, data);
      const auto is_unmoved = [&](int64_t length) {
        changed.data[place_] = make_listed_source(model_.tensors[place_].dtype,
                                                  std::array{static_cast<double>(length)});
        return are_alike(teacher_.ask(roomy_, changed), with(length));
      };
      if (is_unmoved(limit - 1) && !is_unmoved(limit)) return true;
    }
    return false;
  }

  // A length is taken at its bound, and a longer one brings in no more data.
  bool is_length_up_to(TensorModel& tensor, const std::string& bound) {
    const int64_t limit = AxisExpression(bound).at(sizes_);
    if (!with(limit) || !with(limit - 1) || are_alike(with(limit), with(limit - 1)) ||
        (with(limit + 1) && !are_alike(with(limit + 1), with(limit)) &&
         !hides_the_end(bound, limit)))
      return false;
    tensor.content = Content::lengths;
    tensor.bound = bound;
    return true;
  }

  // As the accepted tokens of a draft are.
  bool is_within_lengths(TensorModel& tensor) {
    for (int other = 0; other < std::ssize(model_.tensors) && tensor.sorted.front() > 0 && with(1);
         ++other) {
      const TensorModel& longer = model_.tensors[other];
      if (other == place_ || !longer.has_lengths() || longer.within >= 0 ||
          !std::ranges::equal(tensor.values, longer.lengths_in(longer.values), std::less_equal()))
        continue;
      tensor.content = Content::lengths;
      tensor.within = other;
      return true;
    }
    return false;
  }

  Model& model_;
  int place_;
  const Teacher& teacher_;
  AxisSizes sizes_;
  Model roomy_;
  std::optional<Drawn> drawn_;
  std::map<Dims, std::optional<Answer>> answers_;
};

// A permutation is no accident.
double chance_of_distinct(const Model& model, const TensorModel& tensor) {
  const auto count = static_cast<double>(element_count(tensor.shape));
  const auto bound =
      static_cast<double>(AxisExpression(tensor.bound).at(model.sizes(&FreeAxis::example)));
  return count >= bound ? 0 : std::exp(-count * (count - 1) / 2 / bound);
}

// What only gathers gives a result for each row of the indices, and nothing else.
bool only_gathers(const Model& model, const TensorModel& tensor, const Teacher& teacher) {
  const std::string& axis = tensor.axes.front();
  const int64_t rows = model.axis(axis).base;
  const auto has_rows = [&](const Dims& shape) { return !shape.empty() && shape.front() == rows; };
  const auto usual = teacher.ask(model, Departure());
  const auto longer = teacher.ask(model, Departure{.sizes = {{axis, rows + 1}}});
  return usual && std::ranges::all_of(usual->shapes, has_rows) && longer &&
         std::ranges::none_of(longer->shapes, has_rows);
}

// As sequences with one prefix share its pages. A backward pass would write to them.
bool may_share(const Model& model, int place, const Teacher& teacher) {
  const TensorModel& tensor = model.tensors[place];
  Model sharing = model;
  sharing.tensors[place].repeats = Repeats::not_in_a_row;
  return tensor.shape.size() == 2 && !writes_arguments(model) &&
         teacher.lesson().call.tensors.size() == model.tensors.size() &&
         only_gathers(sharing, tensor, teacher);
}

// Whether a row of indices stands for a set, of which so few could well be distinct by chance.
bool is_a_set(const Model& model, int place, const Teacher& teacher) {
  const TensorModel& tensor = model.tensors[place];
  if (tensor.shape.size() != 2 || tensor.order != Order::any ||
      chance_of_distinct(model, tensor) < 0.2)
    return false;
  Model repeating = model;
  repeating.tensors[place].repeats = Repeats::allowed;
  auto drawn = draw(repeating, {}, 0);
  if (!drawn || drawn->shapes[place].back() < 3) return false;
  const auto with_others = [&](double index) {
    std::vector row(drawn->shapes[place].back(), index);
    row.front() = 0;
    row.back() = 1;
    drawn->data[place] = make_listed_source(tensor.dtype, row);
    return teacher.ask(repeating, *drawn);
  };
  return are_alike(with_others(0), with_others(1));
}

// A few indices among many are distinct by chance. They may repeat if no later one replaces an
// earlier one, which would show when the rows come in the other order.
bool may_repeat(const Model& model, int place, const Teacher& teacher) {
  const TensorModel& tensor = model.tensors[place];
  if (writes_arguments(model) || tensor.shape.size() != 1 || tensor.order != Order::any ||
      chance_of_distinct(model, tensor) < 0.05)
    return false;
  Model repeating = model;
  repeating.tensors[place].repeats = Repeats::allowed;
  auto drawn = draw(repeating, {.patterns = {{place, Pattern::crowded}}}, 0);
  const auto usual = drawn ? teacher.ask(repeating, *drawn) : std::nullopt;
  if (!drawn || !usual) return false;
  const int64_t rows = drawn->shapes[place].front();
  if (only_gathers(repeating, tensor, teacher)) return true;
  for (std::size_t other = 0; other < model.tensors.size(); ++other) {
    const TensorModel& each = model.tensors[other];
    if (!drawn->data[other] || each.axes.empty() || each.axes.front() != tensor.axes.front())
      continue;
    std::vector<double> data =
        drawn->data[other]->read_as_double({0, element_count(drawn->shapes[other])});
    const int64_t pitch = std::ssize(data) / rows;
    for (int64_t row = 0; row < rows / 2; ++row)
      std::swap_ranges(data.begin() + row * pitch, data.begin() + (row + 1) * pitch,
                       data.end() - (row + 1) * pitch);
    drawn->data[other] = make_listed_source(each.dtype, data);
  }
  const auto reversed = teacher.ask(repeating, *drawn);
  return reversed && usual->distance_to(*reversed) < 0.02;
}

void relate_to_others(Model& model, int place) {
  TensorModel& tensor = model.tensors[place];
  const bool is_index = tensor.content == Content::index && !tensor.bound.empty();
  for (int other = 0; other < std::ssize(model.tensors) &&
                      std::max({tensor.twin, tensor.within, tensor.apart_from}) < 0;
       ++other) {
    const TensorModel& second = model.tensors[other];
    if (other == place || second.twin >= 0 || second.within >= 0 || second.apart_from >= 0)
      continue;
    if (tensor.has_lengths() && second.has_lengths() &&
        std::ranges::equal(tensor.lengths_in(tensor.values), second.lengths_in(second.values),
                           std::less_equal()))
      tensor.within = other;
    const std::set own(tensor.values.begin(), tensor.values.end());
    if (is_index && second.content == Content::index && second.bound == tensor.bound &&
        writes_arguments(model) &&
        std::ranges::none_of(second.values, [&](double x) { return x >= 0 && own.contains(x); }))
      tensor.apart_from = other;
  }
}

}  // namespace

void find_sums(Model& model) {
  for (TensorModel& tensor : model.tensors) {
    if (is_open_vector(tensor)) find_sum(model, tensor);
  }
  for (int place = 0; place < std::ssize(model.tensors); ++place) {
    TensorModel& tensor = model.tensors[place];
    for (int other = 0; other < std::ssize(model.tensors) && tensor.twin < 0; ++other) {
      const TensorModel& model_of_it = model.tensors[other];
      if (other == place || model_of_it.twin >= 0 || model_of_it.content == Content::given)
        continue;
      const bool is_sum = model_of_it.content > Content::lengths;
      const bool is_same = !is_sum && other < place && tensor.shape == model_of_it.shape &&
                           tensor.content == model_of_it.content &&
                           tensor.dtype == model_of_it.dtype &&
                           tensor.values == model_of_it.values && !tensor.is_constant();
      const bool may_restate =
          is_open_vector(tensor) || (tensor.content > Content::lengths && other < place);
      if (is_same || (is_sum && may_restate && restates(tensor, model_of_it))) tensor.twin = other;
    }
  }
}

TensorModel harmless(TensorModel tensor) {
  tensor.sorted = {std::clamp(tensor.sorted.back(), 0.0, 1.0)};
  tensor.order = Order::any;
  tensor.padding.reset();
  return tensor;
}

bool find_role(Model& model, int place, TensorModel example, const Teacher& teacher) {
  RoleFinder finder(model, place, teacher);
  example.axes = model.tensors[place].axes;
  if (!finder.find(example)) {
    if (finder.is_ignored()) model.obstacle = example.name;
    return false;
  }
  for (TensorModel& each : model.tensors) {
    if (each.twin != place) continue;
    each.content = example.content;
    each.bound = example.bound;
  }
  model.tensors[place] = std::move(example);
  return true;
}

void find_relations(Model& model, const Teacher& teacher) {
  const auto& declared = teacher.lesson().declarations.tensors;
  for (int place = 0; place < std::ssize(model.tensors); ++place) {
    TensorModel& tensor = model.tensors[place];
    const bool is_index = tensor.content == Content::index && !tensor.bound.empty();
    relate_to_others(model, place);
    const bool is_declared =
        declared.contains(tensor.name) && !declared.at(tensor.name).bound.empty();
    if (is_index && !is_declared && tensor.twin < 0 && tensor.repeats == Repeats::never &&
        std::ranges::count(model.axes, tensor.axes.empty() ? "" : tensor.axes.front(),
                           &FreeAxis::name) > 0) {
      tensor.may_share = may_share(model, place, teacher);
      if (may_repeat(model, place, teacher) || is_a_set(model, place, teacher))
        tensor.repeats = Repeats::allowed;
    }
  }
}

}  // namespace opgate::learning
