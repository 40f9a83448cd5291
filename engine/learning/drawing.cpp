#include "engine/learning/drawing.h"

#include <algorithm>
#include <functional>
#include <mutex>

#include "engine/learning/indices.h"
#include "engine/learning/values.h"

namespace opgate::learning {
namespace {

using Data = std::vector<double>;

// Most calls are only bound, to see that they are legal.
class LazySource final : public Source {
 public:
  LazySource(DType dtype, std::function<Data()> make) : Source(dtype), make_(std::move(make)) {}

  void read(Interval part, void* out) const override {
    if (part.count == 0) return;
    std::call_once(once_, [&] { made_ = make_listed_source(dtype(), make_()); });
    made_->read(part, out);
  }

 private:
  std::function<Data()> make_;
  mutable std::once_flag once_;
  mutable SourcePtr made_;
};

SourcePtr source_of(DType dtype, Data data) {
  return std::make_shared<LazySource>(dtype, [data = std::move(data)] { return data; });
}

class Drawing {
 public:
  Drawing(const Model& model, const Departure& departure, uint64_t key)
      : model_(model), departure_(departure), sizes_(departure.sizes_in(model)), key_(key) {
    const std::size_t count = model.tensors.size();
    drawn_ = {{},
              std::vector<SourcePtr>(count),
              std::vector<Reach>(count),
              std::vector<Dims>(count),
              departure.values};
    for (const TensorModel& tensor : model.tensors)
      drawn_.shapes.push_back(tensor.shape_at(sizes_));
  }

  std::optional<Drawn> run() {
    for (const auto& [place, bits] : departure_.reach_bits) {
      if (!set_reach(place, bits)) return {};
    }
    for (int place = 0; place < std::ssize(model_.tensors); ++place) {
      if (!draw_tensor(place)) return {};
    }
    for (const Tie& tie : model_.ties) set_tied(tie);
    return std::move(drawn_);
  }

 private:
  std::optional<Pattern> pattern_of(int place) const {
    if (departure_.patterns.contains(place)) return departure_.patterns.at(place);
    const auto all = departure_.patterns.find(kAllData);
    const TensorModel& tensor = model_.tensors[place];
    if (all == departure_.patterns.end()) return {};
    const bool takes_it = all->second == Pattern::coarse
                              ? tensor.content == Content::table
                              : tensor.content == Content::noise && tensor.is_signed() &&
                                    std::ranges::count(patterns_for(tensor), all->second) > 0;
    return takes_it ? std::optional(all->second) : std::nullopt;
  }

  Random random_for(const TensorModel& tensor) const {
    // A plan is kept from call to call, and with it a number that depends on the lengths.
    const bool is_tied =
        std::ranges::any_of(model_.ties, [](const Tie& tie) { return tie.longest_of >= 0; });
    return Random(derive_key(is_tied && tensor.has_lengths() ? 0 : key_, "", tensor.name));
  }

  // NOLINTBEGIN(misc-no-recursion): a tensor depends on at most one other, and on none in a circle
  bool draw_tensor(int place) {
    const TensorModel& tensor = model_.tensors[place];
    const Dims& shape = drawn_.shapes[place];
    if (drawn_.data[place] || tensor.content == Content::given) return true;
    const int other = std::max({tensor.twin, tensor.within, tensor.apart_from});
    if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }) ||
        (is_packed(tensor.dtype) && !shape.empty() && shape.back() % 2 != 0) ||
        (tensor.triangle && shape.back() != shape[shape.size() - 2]) ||
        (other >= 0 && !draw_tensor(other)))
      return false;
    if (tensor.has_lengths() || tensor.content == Content::prefixes) return draw_its_lengths(place);
    if (tensor.twin >= 0) {
      drawn_.data[place] = drawn_.data[tensor.twin];
      return shape == drawn_.shapes[tensor.twin];
    }
    if (tensor.content == Content::index) return draw_its_indices(place);
    if (!can_hold(departure_.dtype_of(tensor), pattern_of(place).value_or(Pattern::tiny)))
      return false;
    drawn_.data[place] = std::make_shared<LazySource>(
        departure_.dtype_of(tensor),
        [&tensor, shape, pattern = pattern_of(place), random = random_for(tensor)] {
          return draw_values(tensor, shape, pattern, random);
        });
    return true;
  }
  // NOLINTEND(misc-no-recursion)

  bool draw_its_lengths(int place) {
    const TensorModel& tensor = model_.tensors[place];
    const Dims limits = tensor.within >= 0 ? drawn_.lengths[tensor.within] : Dims();
    std::optional<Dims> lengths;
    if (tensor.twin >= 0) {
      lengths = drawn_.lengths[tensor.twin];
      // Only where both say the same in the same way may they be two things, as of queries and
      // keys.
      if (pattern_of(place) == Pattern::reversed) {
        if (model_.tensors[tensor.twin].content != tensor.content) return false;
        std::ranges::reverse(*lengths);
      }
    } else if (departure_.lengths.contains(place)) {
      lengths = departure_.lengths.at(place);
    } else {
      lengths = draw_lengths(tensor, sizes_, pattern_of(place), limits, random_for(tensor));
    }
    if (!lengths || !are_legal_lengths(tensor, sizes_, *lengths, limits)) return false;
    drawn_.lengths[place] = *lengths;
    drawn_.data[place] =
        source_of(departure_.dtype_of(tensor), values_for(tensor, sizes_, *lengths));
    return true;
  }

  bool draw_its_indices(int place) {
    const TensorModel& tensor = model_.tensors[place];
    auto indices = draw_indices(tensor, sizes_, pattern_of(place),
                                tensor.apart_from >= 0 ? indices_[tensor.apart_from] : Dims(),
                                random_for(tensor));
    if (!indices) return false;
    std::ranges::copy_if(*indices, std::back_inserter(indices_[place]),
                         [](int64_t x) { return x >= 0; });
    for (int64_t& index : *indices) index += index >= 0 ? drawn_.reaches[place].index_shift : 0;
    drawn_.data[place] = source_of(tensor.dtype, {indices->begin(), indices->end()});
    return true;
  }

  // Of a pool that indices address, or else of a tensor's own rows.
  bool set_reach(int place, int bits) {
    const Dims& shape = drawn_.shapes[place];
    if (shape.size() < 2 || shape.front() < 2 || element_count(shape) == 0) return false;
    const std::string& axis = model_.tensors[place].axes.front();
    const int64_t lead = (int64_t{1} << bits) / (element_count(shape) / shape.front()) + 1;
    bool is_pool = false;
    for (std::size_t other = 0; other < model_.tensors.size(); ++other) {
      const TensorModel& tensor = model_.tensors[other];
      if (tensor.content != Content::index || tensor.bound.empty() ||
          std::ranges::count(AxisExpression(tensor.bound).names(), axis) == 0)
        continue;
      is_pool = true;
      const int64_t bound = AxisExpression(tensor.bound).at(sizes_);
      drawn_.reaches[other].index_shift = lead * (bound / shape.front());
      if (static_cast<double>(drawn_.reaches[other].index_shift + bound) >
          info(tensor.dtype).highest)
        return false;
    }
    for (std::size_t other = 0; is_pool && other < model_.tensors.size(); ++other) {
      const std::vector<std::string>& axes = model_.tensors[other].axes;
      if (!model_.tensors[other].has_axis(axis)) continue;
      if (axes.front() != axis || std::ranges::count(axes, axis) > 1) return false;
      drawn_.reaches[other].lead_rows = lead;
    }
    // It is a multiple of every alignment, and itself fits into 32 bits.
    constexpr int64_t kAligned = 4096;
    if (!is_pool)
      drawn_.reaches[place].row_stride =
          ((int64_t{1} << bits) / (shape.front() - 1) / kAligned + 1) * kAligned;
    return is_pool || (shape.front() > 2 &&
                       drawn_.reaches[place].row_stride >= element_count(shape) / shape.front());
  }

  void set_tied(const Tie& tie) {
    int64_t number = 0;
    if (tie.longest_of < 0) number = AxisExpression(tie.size).at(sizes_);
    for (const int64_t length : tie.longest_of < 0 ? Dims() : drawn_.lengths[tie.longest_of])
      number = std::max(number, length);
    Literal& value = drawn_.values.try_emplace(tie.name, model_.values.at(tie.name)).first->second;
    (tie.item < 0 ? value : std::get<Literal::Tuple>(value.value).at(tie.item)) = number;
  }

  const Model& model_;
  const Departure& departure_;
  AxisSizes sizes_;
  uint64_t key_;
  Drawn drawn_;
  std::map<int, Dims> indices_;  // without padding
};

// It keeps its type.
void set_value(Argument::Value& value, const Literal& literal) {
  const double number = literal.number().value_or(0);
  std::visit(Overloaded{[&](Expression& own) { own.value = literal; },
                        [&](Scalar& own) { own.value = round_to(own.dtype, number); },
                        [&](IntArray& own) {
                          for (std::size_t i = 0; i < own.size(); ++i)
                            own[i] = literal.items()[i].integer().value_or(0);
                        },
                        [&]<class Other>(Other& own) {
                          if constexpr (std::is_arithmetic_v<Other>)
                            own = static_cast<Other>(number);
                        }},
             value);
}

}  // namespace

std::optional<Drawn> draw(const Model& model, const Departure& departure, uint64_t key) {
  return Drawing(model, departure, key).run();
}

void put(const Model& model, const Drawn& drawn, Call& call) {
  for (std::size_t place = 0; place < model.tensors.size(); ++place) {
    if (!drawn.data[place]) continue;
    Tensor& tensor = *call.tensor(model.tensors[place].name);
    if (tensor.layout.shape != drawn.shapes[place])
      tensor.layout = Layout::dense(drawn.shapes[place]);
    tensor.dtype = drawn.data[place]->dtype();
    tensor.data = tensor.role == Role::output ? make_poison_source(tensor.dtype)
                                              : as_seen_through(drawn.data[place], tensor.layout);
    tensor.reach = drawn.reaches[place];
    tensor.given.reset();
  }
  for (const auto& [name, value] : drawn.values)
    set_value(std::ranges::find(call.arguments, name, &Argument::name)->value, value);
}

NamedValues values_in(const Call& call) {
  NamedValues values;
  for (const Argument& argument : call.arguments) {
    const Literal literal = std::visit(
        Overloaded{[](const Expression& own) { return own.value; },
                   [](const Scalar& own) {
                     if (own.dtype == DType::boolean) return Literal(own.value != 0);
                     return is_float(own.dtype) ? Literal(own.value)
                                                : Literal(static_cast<int64_t>(own.value));
                   },
                   [](float own) { return Literal(double{own}); },
                   []<class Other>(const Other& own) {
                     if constexpr (std::is_arithmetic_v<Other> || std::is_same_v<Other, IntArray>)
                       return Literal(own);
                     return Literal();
                   }},
        argument.value);
    const auto is_whole = [](const Literal& item) {
      return std::holds_alternative<int64_t>(item.value);
    };
    if (literal.number() || std::ranges::all_of(literal.items(), is_whole))
      values[argument.name] = literal;
  }
  return values;
}

Tensor without_reach(Tensor tensor) {
  if (const auto shift = static_cast<double>(tensor.reach.index_shift); shift != 0) {
    Data indices = tensor.data->read_as_double({0, tensor.layout.elements()});
    for (double& index : indices) index -= index >= 0 ? shift : 0;
    tensor.data = source_of(tensor.dtype, std::move(indices));
  }
  return tensor;
}

}  // namespace opgate::learning
