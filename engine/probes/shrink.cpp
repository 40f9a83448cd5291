#include "engine/probes/shrink.h"

#include <algorithm>
#include <set>

#include "core/encoding.h"

namespace opgate {
namespace {

constexpr int kMaxTrials = 1000;
// A fault may need certain index values, so a smaller case gets this many draws of its data.
constexpr int kDraws = 3;

// The sizes below one that are worth trying, smallest first. Some keep its remainder.
Dims smaller_sizes(int64_t size, int64_t low) {
  std::set<int64_t> sizes{low, low + 1, low + 2, size / 2, size / 2 + 1, size - size / 4, size - 1};
  for (int64_t step = 2; step < size; step *= 2) sizes.insert({size - step, size % step, step + 1});
  Dims smaller(sizes.begin(), sizes.end());
  std::erase_if(smaller, [&](int64_t each) { return each < low || each >= size; });
  return smaller;
}

class Shrinker {
 public:
  Shrinker(Draft draft, Case test, const Domain& domain,
           const std::function<bool(const Case&)>& fails_alike)
      : draft_(std::move(draft)),
        best_(std::move(test)),
        key_(best_.data_key()),
        domain_(domain),
        fails_alike_(fails_alike) {
    draft_.rest.own_data_key = key_;
  }

  Case run() {
    for (int before = -1; before != accepted_;) {
      before = accepted_;
      simplify();
      shrink_axes();
      shrink_unnamed_axes();
    }
    return best_;
  }

 private:
  template <class Edit>
  bool attempt(const Edit& edit) {
    Draft edited = draft_;
    edit(edited);
    if (encode(edited.to_case()) == encode(draft_.to_case())) return false;
    for (int draw = 0; draw < kDraws && trials_ < kMaxTrials; ++draw) {
      if (draw > 0) edited.rest.own_data_key = key_ + "/" + std::to_string(draw);
      const Case test = edited.to_case();
      if (!domain_.is_inside(edited) || !tried_.insert(encode(test)).second) continue;
      ++trials_;
      if (!fails_alike_(test)) continue;
      draft_ = std::move(edited);
      best_ = test;
      ++accepted_;
      return true;
    }
    return false;
  }

  void simplify() {
    attempt([](Draft& each) { each.rest.procedure = Procedure::plain; });
    attempt([](Draft& each) { each.forget_spelled_data(); });
    for (const Parameter* parameter : draft_.tensor_parameters()) {
      if (parameter->optional) attempt([&](Draft& each) { each.set_present(*parameter, false); });
      attempt([&](Draft& each) {
        for (DraftTensor& member : each.tensors.at(parameter->name)) member.spacing = {};
      });
    }
  }

  // One axis at a time; then two together, since a rule may tie them.
  void shrink_axes() {
    const std::vector<Axis>& axes = draft_.spec->axes;
    for (const Axis& axis : axes) {
      if (!draft_.sizes.contains(axis.name)) continue;
      for (const int64_t size : smaller_sizes(draft_.sizes.at(axis.name), axis.low)) {
        if (resize({{axis.name, size}})) break;
      }
    }
    for (const Axis& first : axes) {
      for (const Axis& second : axes) {
        if (first.name >= second.name || !draft_.sizes.contains(first.name) ||
            !draft_.sizes.contains(second.name))
          continue;
        const int64_t a = draft_.sizes.at(first.name);
        const int64_t b = draft_.sizes.at(second.name);
        if (a > 1 && b > 1 && !resize({{first.name, a / 2}, {second.name, b / 2}}))
          resize({{first.name, a - 1}, {second.name, b - 1}});
      }
    }
  }

  // Spelled-out data stays where it still fits.
  bool resize(const AxisSizes& sizes) {
    return attempt([&](Draft& each) {
      for (const auto& [axis, size] : sizes) each.sizes[axis] = size;
      if (!domain_.bind(each.to_case())) each.forget_spelled_data();
    });
  }

  void shrink_unnamed_axes() {
    for (const Parameter* parameter : draft_.tensor_parameters()) {
      for (std::size_t member = 0; member < draft_.tensors.at(parameter->name).size(); ++member) {
        if (draft_.tensors.at(parameter->name)[member].shape) shrink_shape(*parameter, member);
      }
    }
  }

  void shrink_shape(const Parameter& parameter, std::size_t member) {
    for (std::size_t axis = 0; axis < draft_.shape_of(parameter, member).size(); ++axis) {
      Dims shape = draft_.shape_of(parameter, member);
      for (const int64_t size : smaller_sizes(shape[axis], 1)) {
        shape[axis] = size;
        if (attempt([&](Draft& each) { each.tensors.at(parameter.name)[member].shape = shape; }))
          break;
      }
    }
  }

  Draft draft_;
  Case best_;
  std::string key_;
  const Domain& domain_;
  const std::function<bool(const Case&)>& fails_alike_;
  std::set<Message> tried_;
  int trials_ = 0;
  int accepted_ = 0;
};

}  // namespace

Case shrink(const Case& test, const Domain& domain,
            const std::function<bool(const Case&)>& fails_alike) {
  const auto bound = domain.bind(test);
  if (!bound) return test;
  return Shrinker(Draft(test, *bound, domain.settings().api), test, domain, fails_alike).run();
}

}  // namespace opgate
