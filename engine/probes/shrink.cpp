#include "engine/probes/shrink.h"

#include <algorithm>
#include <set>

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
  Shrinker(Draft draft, CaseRow row, const Fitter& fitter,
           const std::function<bool(const CaseRow&)>& fails_alike)
      : draft_(std::move(draft)),
        best_(std::move(row)),
        key_(best_.data_key()),
        fitter_(fitter),
        fails_alike_(fails_alike) {
    draft_.other_cells.cells["data_key"] = key_;
  }

  CaseRow run() {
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
    if (edited.row().cells == draft_.row().cells) return false;
    for (int draw = 0; draw < kDraws && trials_ < kMaxTrials; ++draw) {
      if (draw > 0) edited.other_cells.cells["data_key"] = key_ + "/" + std::to_string(draw);
      const CaseRow row = edited.row();
      if (!fitter_.is_inside(edited) || !tried_.insert(row.cells).second) continue;
      ++trials_;
      if (!fails_alike_(row)) continue;
      draft_ = std::move(edited);
      best_ = row;
      ++accepted_;
      return true;
    }
    return false;
  }

  void simplify() {
    attempt([](Draft& each) { each.other_cells.cells.erase("procedure"); });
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
      if (!fitter_.bind(each.row())) each.forget_spelled_data();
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
  CaseRow best_;
  std::string key_;
  const Fitter& fitter_;
  const std::function<bool(const CaseRow&)>& fails_alike_;
  std::set<decltype(CaseRow::cells)> tried_;
  int trials_ = 0;
  int accepted_ = 0;
};

}  // namespace

CaseRow shrink(const CaseRow& row, const Fitter& fitter,
               const std::function<bool(const CaseRow&)>& fails_alike) {
  const auto bound = fitter.bind(row);
  if (!bound) return row;
  return Shrinker(Draft(row, *bound, fitter.settings().api), row, fitter, fails_alike).run();
}

}  // namespace opgate
